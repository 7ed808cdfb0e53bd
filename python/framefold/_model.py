"""The model and its verbs."""

from __future__ import annotations

import json
from typing import Any

from numpy.typing import ArrayLike

from . import _native
from ._convert import Array, Path, reals, settings_of, to_json, whole
from ._inputs import Frames, Input, Several, is_list, one, several
from ._plot import Origin
from ._results import Decomposition, Detection, Embedding, Estimate, Event, Forecast, Sample


def _estimate(given: Input, parts: tuple[Array, Array | None, Array | None], channels: list[str] | None) -> Estimate:
    mean, std, latents = parts
    return Estimate(
        given.replaced(mean),
        None if std is None else given.replaced(std),
        None if latents is None else given.rows(latents, "z"),
        given.origin(channels),
    )


def _decomposition(
    given: Input, parts: tuple[Array, list[tuple[float, Array]], Array], channels: list[str] | None
) -> Decomposition:
    level, seasons, remainder = parts
    each = {period: given.replaced(values) for period, values in seasons}
    return Decomposition(given.replaced(level), each, given.replaced(remainder), given.origin(channels))


def _event(fields: dict[str, Any]) -> Event:
    place = fields.pop("place")
    return Event(**fields, **place)


def _detection(given: Input, parts: tuple[Array, Array, float, Array, str]) -> Detection:
    scores, alarms, threshold, heat, events = parts
    found = [_event(fields) for fields in json.loads(events)]
    origin = Origin(times=given.origin(None).times)
    return Detection(
        given.rows(scores, "score"), given.rows(alarms, "alarm"), threshold, given.rows(heat), found, origin
    )


class Model:
    """A latent dynamical model of a video or a series, from ``fit`` or ``load``.

    It cannot change, so threads may share it. It pickles as the bytes of its file.
    """

    def __init__(self, native: _native.Model) -> None:
        if not isinstance(native, _native.Model):
            raise TypeError("get a model from framefold.fit or framefold.load")
        self._native = native

    def save(self, path: Path) -> None:
        """Write the model to one file, which the command line reads too."""
        self._native.save(path)

    def __getstate__(self) -> bytes:
        return self._native.to_bytes()

    def __setstate__(self, state: bytes) -> None:
        self._native = _native.Model.from_bytes(state)

    def info(self) -> dict[str, Any]:
        """What was learned, as ``framefold info --json`` gives it. ``print(model)`` gives it in words."""
        return dict(json.loads(self._native.summary()[0]))

    @property
    def settings(self) -> dict[str, Any]:
        """What was given or chosen. ``fit(frames, **model.settings)`` gives the same model again."""
        return settings_of(self.info()["settings"])

    @property
    def verdict(self) -> dict[str, Any] | None:
        """How well held-out frames were predicted, beside the plainest methods. None if none were held out."""
        found: dict[str, Any] | None = self.info()["verdict"]
        return found

    @property
    def parameters(self) -> dict[str, Any] | None:
        """Of a series: each channel's noise, the chains, the loadings, A and Q, in the input's units and time."""
        found: dict[str, Any] | None = self.info()["parameters"]
        return found

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a frame."""
        return tuple(self.info()["shape"])

    @property
    def channels(self) -> list[str] | None:
        """The names of a series' channels, if they have any."""
        return self._native.channels

    def __str__(self) -> str:
        return self._native.summary()[1]

    def __repr__(self) -> str:
        return f"<framefold.Model of {self.info()['frames']} frames of shape {self.shape}>"

    def _repr_html_(self) -> str:
        return self._native.card()

    def report(self, path: Path) -> None:
        """Write what was learned, in pictures, as one HTML page that works offline."""
        self._native.report(path)

    def embed(self, frames: Frames) -> Any:
        """The latents of each frame by the inverse map f, (T, d)."""
        given = one(frames, self._native)
        return given.rows(self._native.embed(given.native), "z")

    def decode(self, latents: ArrayLike) -> Array:
        """The frame for each row of ``latents``, by the generator."""
        return self._native.decode(reals(latents, "the latents", 2))

    def sample(self, frames: int = 300, **options: Any) -> Array:
        """Draw so many new frames, without sensor noise. It takes the options of ``sample_with_latents``."""
        return self.sample_with_latents(frames, **options).frames

    def sample_with_latents(
        self,
        frames: int = 300,
        *,
        seed: int = 0,
        loop: bool = False,
        speed: float = 1.0,
        temperature: float = 1.0,
        exact: bool = False,
        regions: bool = True,
        camera: str = "still",
        from_: Frames | None = None,
    ) -> Sample:
        """Draw so many new frames, and their latent path.

        Args:
            seed: The same seed gives the same sample.
            loop: Make the last frame lead into the first.
            speed: The latent steps in each frame: 0.5 is half speed.
            temperature: Below 1 is more faithful, above 1 more adventurous.
            exact: Draw plainly from the density that ``log_evidence`` evaluates, with no steering.
            regions: Give each part of a video that moves on its own a path of its own.
            camera: ``"still"`` takes the motion of a hand-held camera out, and ``"kept"`` leaves it in.
            from_: A sequence to continue.
        """
        past = None if from_ is None else one(from_, self._native).native
        frames, seed = whole(frames, "frames"), whole(seed, "seed")
        drawn, latents = self._native.sample(frames, seed, loop, speed, temperature, exact, regions, camera, past)
        return Sample(drawn, latents, Origin(names=self.channels))

    def smooth(self, frames: Frames, *, std: bool = False) -> Estimate:
        """Remove noise and fill gaps, given all the frames; with ``std``, say how surely."""
        given = one(frames, self._native)
        return _estimate(given, self._native.smooth(given.native, std), self.channels)

    def filter(self, frames: Frames, *, std: bool = False) -> Estimate:
        """As ``smooth``, but each frame's estimate uses only the frames up to it."""
        return self.tracker(std=std).push(frames)

    def tracker(self, *, std: bool = False) -> Tracker:
        """A filter that takes frames as they arrive."""
        return Tracker(self._native, std)

    def decompose(self, frames: Frames) -> Decomposition:
        """Split a series into its level, its seasons and a remainder. It needs a model of chains."""
        given = one(frames, self._native)
        return _decomposition(given, self._native.decompose(given.native), self.channels)

    def forecast(
        self, past: Frames, frames: int = 0, *, future: Frames | None = None, paths: int = 0, seed: int = 0
    ) -> Forecast:
        """Predict so many ``frames`` after ``past``, and draw so many ``paths`` of them.

        A model with known inputs needs their ``future``, a row for each frame. ``frames`` is then optional.
        """
        given, frames, drawn = one(past, self._native), whole(frames, "frames"), []
        inputs = None if future is None else one(future, name="the future").native
        mean, std = self._native.forecast(given.native, frames, inputs)
        if whole(paths, "paths"):
            drawn = self._native.forecast_paths(given.native, frames, paths, whole(seed, "seed"))
        mean, std, *drawn = map(given.following, [mean, std, *drawn])
        return Forecast(mean, std, drawn, given.origin(self.channels), given.ahead(mean, self.channels))

    def log_evidence(self, frames: Frames) -> float:
        """log p(frames) in nats. Missing values are integrated out."""
        return self._native.log_evidence(one(frames, self._native).native)

    score = log_evidence

    def log_evidence_by_frame(self, frames: Frames) -> Any:
        """log p(frame | earlier frames) for each frame."""
        given = one(frames, self._native)
        return given.rows(self._native.log_evidence_by_frame(given.native), "log_evidence")

    def detect(self, frames: Frames, *, false_alarm_rate: float = _native.FALSE_ALARM_RATE) -> Detection:
        """Score how unexpected each frame is. About ``false_alarm_rate`` of normal frames raise an alarm.

        A row of a series is judged by the rows on both sides of it.
        """
        given = one(frames, self._native)
        return _detection(given, self._native.detect(given.native, false_alarm_rate))

    def detector(self, *, false_alarm_rate: float = _native.FALSE_ALARM_RATE) -> Detector:
        """A detector that takes frames as they arrive, and judges each by the past alone."""
        return Detector(self._native, false_alarm_rate)


class Tracker:
    """Filters a sequence as it arrives, in constant memory. Get one from ``Model.tracker``."""

    def __init__(self, model: _native.Model, std: bool) -> None:
        self._model, self._native = model, model.tracker(std)

    def push(self, frames: Frames) -> Estimate:
        """Take the next frames. One frame still needs its time axis: ``push(frame[None])``."""
        given = one(frames, self._model)
        return _estimate(given, self._native.push(given.native), self._model.channels)


class Detector:
    """Watches a sequence as it arrives, in constant memory. Get one from ``Model.detector``."""

    def __init__(self, model: _native.Model, false_alarm_rate: float) -> None:
        self._model, self._native = model, model.detector(false_alarm_rate)

    def push(self, frames: Frames) -> Detection:
        """Take the next frames. One frame still needs its time axis: ``push(frame[None])``."""
        given = one(frames, self._model)
        return _detection(given, self._native.push(given.native))

    def finish(self) -> Event | None:
        """End the sequence, and return the event that is still open, if there is one."""
        fields = json.loads(self._native.finish())
        return None if fields is None else _event(fields)


def fit(sequences: Several, **settings: Any) -> Model:
    """Learn a model from one sequence or a list of them. No transition joins one to the next.

    A sequence is an array with time first, a DataFrame, a path, or what ``read`` returned. The settings
    are those of ``framefold fit``, and what is not given is chosen from the data.

    Args:
        dim: The number of latent coordinates.
        kernel: ``"gaussian"`` or ``"linear"``.
        dynamics: ``"chains"``, ``"linear"``, ``"gpdm"`` or ``"successors"``.
        update: ``"linear"``, ``"charts"`` or ``"unscented"``.
        inputs, angles: Lists of columns, by name or number, that are known inputs or angles.
        period: A list of the seasons' periods, in steps.
        order: The number of past latents that the dynamics read.
        scaling: ``"common"`` or ``"channel"``.
        noise: The standard deviation of the sensor noise, in the input's units.
        components, delays, width, lambda_, momentum, jitter: The inverse map's own settings.
        refine_path, tiles, paper: Switches.
        budget: The megabytes of training frames that the model may keep.
    """
    return Model(_native.Model.fit([given.native for given in several(sequences)], to_json(settings), False))


def load(path: Path) -> Model:
    """Open a model that ``Model.save`` or the command line wrote."""
    return Model(_native.Model.load(path))


def embed(sequences: Several, **settings: Any) -> Embedding:
    """Learn the latents alone, which is quicker than a whole model. It takes the settings of ``fit``."""
    inputs = several(sequences)
    found, shares, chosen = _native.embed([given.native for given in inputs], to_json(settings))
    latents = [given.rows(path, "z") for given, path in zip(inputs, found, strict=True)]
    shaped = latents if is_list(sequences) or len(latents) > 1 else latents[0]
    return Embedding(shaped, settings_of(json.loads(chosen)), shares)


def smooth(frames: Frames, *, std: bool = False, **settings: Any) -> Estimate:
    """Remove noise and fill gaps, learning from the noisy frames themselves."""
    given = one(frames)
    return _estimate(given, _native.smooth(given.native, to_json(settings), std), None)


def decompose(frames: Frames, **settings: Any) -> Decomposition:
    """Split a series into its level, its seasons and a remainder, by chains learned from it."""
    given = one(frames)
    return _decomposition(given, _native.decompose(given.native, to_json(settings)), None)


def sample(sequences: Several, frames: int = 300, *, settings: dict[str, Any] | None = None, **options: Any) -> Array:
    """Draw new frames like those of a clip, by a quick fit that serves for this alone.

    It takes the options of ``Model.sample_with_latents``, and the ``settings`` of ``fit``.
    """
    natives = [given.native for given in several(sequences)]
    return Model(_native.Model.fit(natives, to_json(settings or {}), True)).sample(frames, **options)
