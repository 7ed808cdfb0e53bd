"""Results as matplotlib figures. matplotlib is imported only when one is drawn."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, TypeAlias

import numpy as np

from ._convert import Array
from ._tables import is_table

#: Channels by name or by number, or None for the first few.
Channels: TypeAlias = Iterable[str | int] | str | int | None

_BAND = NormalDist().inv_cdf(0.95)
_MOST_CHARTS = 8
_STRIP = 6


@dataclass(frozen=True, eq=False)
class Origin:
    """What a result's figure needs of its input."""

    values: Array | None = None
    names: list[str] | None = None
    columns: list[int] | None = None
    """Where the channels are in a DataFrame that has other columns too."""
    times: Any = None
    """The time of each frame; None to count frames."""


def _grid(rows: int, columns: int, height: float, **options: Any) -> tuple[Any, Any]:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plots need matplotlib: pip install 'framefold[plot]'") from error
    size = 9, 0.6 + rows * height
    figure, axes = pyplot.subplots(rows, columns, figsize=size, squeeze=False, layout="constrained", **options)
    return figure, axes


def _literal(text: str) -> str:
    """Between dollar signs, matplotlib would read a name as a formula."""
    return text.replace("$", r"\$")


def _values(frames: Any, origin: Origin) -> Array:
    if is_table(frames) and frames.ndim == 2 and origin.columns is not None:
        frames = frames.iloc[:, origin.columns]
    values = np.asarray(frames)
    return values[:, None] if values.ndim == 1 else values


def _times(origin: Origin, count: int) -> Any:
    return np.arange(count) if origin.times is None else origin.times


def _chosen(names: list[str], channels: Channels) -> list[int]:
    if channels is None:
        return list(range(min(len(names), _MOST_CHARTS)))
    found = []
    for channel in [channels] if isinstance(channels, str | int) else channels:
        if channel not in names and channel not in range(len(names)):
            raise ValueError(f"there is no channel {channel!r}; choose from {', '.join(names[:30])}")
        found.append(names.index(channel) if isinstance(channel, str) else channel)
    return found


def _charts(origin: Origin, width: int, channels: Channels) -> tuple[Any, list[tuple[int, Any]]]:
    """A figure, and each chosen channel with its titled axes."""
    names = origin.names or [f"channel {at}" for at in range(width)]
    chosen = _chosen(names, channels)
    figure, axes = _grid(len(chosen), 1, 2.4 if len(chosen) == 1 else 1.5, sharex=True)
    for at, chart in zip(chosen, axes[:, 0], strict=True):
        chart.set_title(_literal(names[at]), loc="left", fontsize="medium")
    if channels is None and len(chosen) < width:
        figure.supxlabel(f"the first {len(chosen)} of {width} channels; choose with channels=", fontsize="small")
    return figure, list(zip(chosen, axes[:, 0], strict=True))


def _finished(figure: Any) -> Any:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper right", ncols=len(labels), frameon=False)
    return figure


def _strips(videos: Mapping[str, Array]) -> Any:
    """A row of frames for each video, on the scale of the first."""
    figure, axes = _grid(len(videos), _STRIP, 1.5, subplot_kw={"xticks": [], "yticks": []})
    first = next(iter(videos.values()))
    seen = first[:: max(1, len(first) // _STRIP)]
    black, white = (0.0, 255.0) if first.dtype == np.uint8 else (float(np.nanmin(seen)), float(np.nanmax(seen)))
    for (name, video), row in zip(videos.items(), axes, strict=True):
        row[0].set_ylabel(name)
        for at, cell in zip(np.linspace(0, len(video) - 1, _STRIP).astype(int), row, strict=True):
            frame = np.atleast_3d(np.clip((video[at] - black) / (white - black or 1), 0, 1))
            cell.imshow(frame[..., :3] if frame.shape[2] in (3, 4) else frame[..., 0], cmap="gray", vmin=0, vmax=1)
            cell.set_xlabel(str(at))
    return figure


def _band(chart: Any, times: Any, mean: Array, std: Array) -> None:
    chart.fill_between(times, mean - _BAND * std, mean + _BAND * std, color="C0", alpha=0.2, lw=0, label="90% band")


def estimate(name: str, mean: Any, std: Any, origin: Origin, channels: Channels) -> Any:
    """Frames under this ``name``, with their band and their input if they have those."""
    means = _values(mean, origin)
    given = None if origin.values is None else _values(origin.values, origin)
    if means.ndim > 2:
        return _strips({name: means} if given is None else {"input": given, name: means})
    figure, charts = _charts(origin, means.shape[1], channels)
    times = _times(origin, len(means))
    for at, chart in charts:
        if given is not None:
            chart.plot(times, given[:, at], ".", color="0.55", markersize=2.5, label="input")
        chart.plot(times, means[:, at], color="C0", label=name)
        if std is not None:
            _band(chart, times, means[:, at], _values(std, origin)[:, at])
    return _finished(figure)


def forecast(mean: Any, std: Any, paths: list[Any], past: Origin, ahead: Origin, channels: Channels) -> Any:
    """The end of the ``past``, then the forecast with its band and its paths."""
    means = _values(mean, ahead)
    given = np.empty((0, *means.shape[1:])) if past.values is None else _values(past.values, past)
    if means.ndim > 2:
        return _strips({"past": given[-_STRIP:], "forecast": means} if len(given) else {"forecast": means})
    figure, charts = _charts(ahead, means.shape[1], channels)
    shown = slice(-max(2 * len(means), 60), None)
    is_timed = past.times is not None and ahead.times is not None
    before = past.times if is_timed else np.arange(len(given))
    after = ahead.times if is_timed else len(given) + np.arange(len(means))
    for at, chart in charts:
        chart.plot(before[shown], given[shown, at], color="0.55", label="past")
        for path in paths:
            chart.plot(after, _values(path, ahead)[:, at], color="C0", alpha=0.3, lw=0.6)
        chart.plot(after, means[:, at], color="C0", label="forecast")
        _band(chart, after, means[:, at], _values(std, ahead)[:, at])
    return _finished(figure)


def parts(named: Mapping[str, Any], origin: Origin, channel: str | int) -> Any:
    """A chart for each part of one channel."""
    values = {name: _values(part, origin) for name, part in named.items()}
    count, width = values["level"].shape
    names = origin.names or [f"channel {at}" for at in range(width)]
    [at] = _chosen(names, channel)
    figure, axes = _grid(len(values), 1, 1.5, sharex=True)
    if origin.values is not None:
        axes[0, 0].plot(_times(origin, count), _values(origin.values, origin)[:, at], color="0.75", lw=0.6)
    for (name, part), chart in zip(values.items(), axes[:, 0], strict=True):
        chart.plot(_times(origin, count), part[:, at], lw=1)
        chart.set_title(_literal(f"{names[at]}: {name}"), loc="left", fontsize="medium")
    return figure


def latents(paths: list[Any]) -> Any:
    """Paths in the plane of their first two latents, coloured by time; a lone latent against time."""
    figure, [[chart]] = _grid(1, 1, 5.5)
    for path in map(np.asarray, paths):
        frames = np.arange(len(path))
        across, up = (path[:, 0], path[:, 1]) if path.shape[1] > 1 else (frames, path[:, 0])
        chart.plot(across, up, color="0.8", lw=0.5, zorder=0)
        dots = chart.scatter(across, up, c=frames, s=6, vmin=0, vmax=max(map(len, paths)))
        chart.set(xlabel="z1" if path.shape[1] > 1 else "frame", ylabel="z2" if path.shape[1] > 1 else "z1")
    figure.colorbar(dots, label="frame")
    return figure


def scores(values: Any, alarms: Any, threshold: float, origin: Origin) -> Any:
    """A detector's scores, with its threshold and its alarms."""
    figure, [[chart]] = _grid(1, 1, 2.8)
    values = np.asarray(values)
    alarms = np.asarray(alarms)
    times = _times(origin, len(values))
    chart.plot(times, values, lw=1, label="score")
    chart.axhline(threshold, color="C3", lw=1, label="threshold")
    chart.plot(times[alarms], values[alarms], ".", color="C3", label="alarm")
    if values.max() > 20 * max(threshold, 1):
        # A gross fault would press the threshold and all normal frames into one line.
        chart.set_yscale("symlog")
    return _finished(figure)
