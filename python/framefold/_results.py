"""What the verbs return. Where the input was a DataFrame or a Series, so are the arrays here."""

from dataclasses import dataclass, field
from typing import Any, Literal

from . import _plot
from ._convert import Array, Reals
from ._plot import Channels, Origin


@dataclass(frozen=True, eq=False)
class Estimate:
    """Frames without their noise and gaps."""

    mean: Any
    """The posterior mean, in the input's shape and units."""
    std: Any
    """The standard deviation of each value that would have been observed; None unless it was asked for."""
    latents: Any
    """The posterior mean of the latents, (T, d); None for a tiled model."""
    _origin: Origin = field(default=Origin(), repr=False)

    def plot(self, channels: Channels = None) -> Any:
        """A matplotlib figure of the input, the mean and its 90% band, for these channels by name or number."""
        return _plot.estimate("estimate", self.mean, self.std, self._origin, channels)


@dataclass(frozen=True, eq=False)
class Forecast:
    """The predictive distribution of the frames that follow."""

    mean: Any
    """The mean."""
    std: Any
    """The standard deviation of each value that would be observed."""
    paths: list[Any]
    """The draws that were asked for, without sensor noise."""
    _past: Origin = field(default=Origin(), repr=False)
    _ahead: Origin = field(default=Origin(), repr=False)

    def plot(self, channels: Channels = None) -> Any:
        """A matplotlib figure of the end of the past, then the mean, its 90% band and the paths."""
        return _plot.forecast(self.mean, self.std, self.paths, self._past, self._ahead, channels)


@dataclass(frozen=True, eq=False)
class Decomposition:
    """Parts that add up to a series."""

    level: Any
    """What changes more slowly than the seasons."""
    seasons: dict[float, Any]
    """What each season adds, by its period in steps."""
    remainder: Any
    """Noise, outliers and passing changes. It is missing where the series is."""
    _origin: Origin = field(default=Origin(), repr=False)

    def plot(self, channel: str | int = 0) -> Any:
        """A matplotlib figure of the parts of one channel."""
        seasons = {f"season of {period:.4g} steps": values for period, values in self.seasons.items()}
        return _plot.parts({"level": self.level, **seasons, "remainder": self.remainder}, self._origin, channel)


@dataclass(frozen=True, eq=False)
class Sample:
    """Frames drawn from a model, and their path."""

    frames: Array
    """The frames, of the type that the model was fitted to."""
    latents: Reals
    """Their latents, (T, d)."""
    _origin: Origin = field(default=Origin(), repr=False)

    def plot(self, channels: Channels = None) -> Any:
        """A matplotlib figure of these channels, or of some frames of a video."""
        return _plot.estimate("sample", self.frames, None, self._origin, channels)


@dataclass(frozen=True, eq=False)
class Embedding:
    """Latents that were learned for some sequences."""

    latents: Any
    """(T, d), or a list of those if a list was given."""
    settings: dict[str, Any]
    """What was given or chosen."""
    shares: list[float]
    """The share of held-out frames' variance that each latent explains, beyond those before it."""

    def plot(self) -> Any:
        """A matplotlib figure of the path in the plane of the first two latents."""
        return _plot.latents(self.latents if isinstance(self.latents, list) else [self.latents])


@dataclass(frozen=True)
class Event:
    """A run of alarms."""

    first: int
    """The first frame with an alarm."""
    last: int
    """The last frame with an alarm."""
    peak: float
    """The highest score."""
    cause: Literal["motion", "drift", "appearance", "shape", "calm"]
    """The sign that was strongest."""
    channels: list[str] | None = None
    """In a series, the channels that erred most, worst first."""
    rectangle: list[int] | None = None
    """In a video, the left, top, width and height of the place, in pixels."""


@dataclass(frozen=True, eq=False)
class Detection:
    """What a detector made of some frames."""

    scores: Any
    """How far each frame strayed, in standard deviations above what held-out normal frames did."""
    alarms: Any
    """Whether each score is above the threshold."""
    threshold: float
    """The score above which there is an alarm."""
    heat: Any
    """Each frame's error over the usual one: for each channel, or as a reduced picture."""
    events: list[Event]
    """The events that ended in these frames."""
    _origin: Origin = field(default=Origin(), repr=False)

    def plot(self) -> Any:
        """A matplotlib figure of the scores, the threshold and the alarms."""
        return _plot.scores(self.scores, self.alarms, self.threshold, self._origin)
