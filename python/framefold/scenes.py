"""Scenes that the library renders, whose true states are known."""

from typing import NamedTuple

from . import _native
from ._convert import Array, Reals, whole

__all__ = ["Scene", "cube", "flag", "roll"]


class Scene(NamedTuple):
    """What a camera or a sensor saw, and the state behind each frame."""

    frames: Array
    states: Reals


def _render(name: str, frames: int, size: int, period: float, seed: int) -> Scene:
    return Scene(*_native.scene(name, whole(frames, "frames"), whole(size, "size"), period, whole(seed, "seed")))


def roll(frames: int, *, seed: int = 0) -> Scene:
    """A walk (x, y) on a sheet, seen as (x, y cos 2y, y sin 2y)."""
    return _render("roll", frames, 1, 1.0, seed)


def cube(frames: int, *, size: int = 32, seed: int = 0) -> Scene:
    """A shaded cube whose azimuth and elevation wander, in grey frames of ``size`` by ``size``."""
    return _render("cube", frames, size, 1.0, seed)


def flag(frames: int, *, size: int = 32, period: float = 12.0, seed: int = 0) -> Scene:
    """A flag in an uneven wind, in colour frames ``size`` high. A wave passes in about ``period`` frames."""
    return _render("flag", frames, size, period, seed)
