"""What may be given as frames, and how it reaches the extension."""

from collections.abc import Iterable, Iterator, ValuesView
from dataclasses import dataclass
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._convert import Array, Path, stored
from ._plot import Origin
from ._tables import Reader, Table, is_table


class Sequence:
    """Frames from ``read``, with the frame rate, time stamps, sound and preparation of their file.

    It goes wherever an array does. ``numpy.array(sequence)`` is a copy that can be written to.
    """

    def __init__(self, native: _native.Sequence) -> None:
        self._native = native

    @property
    def values(self) -> Array:
        """The frames, time first, as a read-only array."""
        return self._native.values()

    @property
    def name(self) -> str:
        """The name by which messages refer to it."""
        return self._native.name

    @property
    def fps(self) -> float | None:
        """Frames a second, if that is known."""
        return self._native.fps

    @property
    def channels(self) -> list[str] | None:
        """The names of a series' channels, if they have any."""
        return self._native.channels

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)

    def __reduce__(self) -> Any:
        raise TypeError("a Sequence cannot be pickled; send its path or its .values")

    def __repr__(self) -> str:
        return f"<framefold.Sequence {self.name!r}: {self.values.shape} of {self.values.dtype}>"


#: One sequence: an array, a DataFrame or Series, a path, or what ``read`` returned.
Frames: TypeAlias = ArrayLike | Path | Sequence
#: One sequence, or a list of them.
Several: TypeAlias = Frames | Iterable[Frames]


def _times(frames: _native.Sequence, following: int) -> Array | None:
    """The time stamps of the frames, or of so many that follow them."""
    if (found := frames.times(following)) is None:
        return None
    times, are_dates = found
    return np.round(1e6 * times).astype("datetime64[us]") if are_dates else times


@dataclass(frozen=True)
class Input:
    """A sequence, and the table whose form its results take, if it was one."""

    native: _native.Sequence
    table: Table | None = None

    def origin(self, channels: list[str] | None) -> Origin:
        """For the figure of a result with a frame for each of these, by a model with those ``channels``."""
        values = self.native.values()
        names = self.native.channels
        times = _times(self.native, 0)
        if self.table is not None:
            names = names if self.table.name is None else [self.table.name]
            return Origin(values, names, self.table.columns, self.table.times(None, times))
        if names and channels and names != channels and set(channels) <= set(names):
            return Origin(values[:, [names.index(name) for name in channels]], channels, None, times)
        return Origin(values, names or channels, None, times)

    def ahead(self, mean: Any, names: list[str] | None) -> Origin:
        """For the figure of a forecast with this ``mean``, whose channels are a table's last columns."""
        times = _times(self.native, len(mean))
        if self.table is None:
            return Origin(None, names, None, times)
        times = self.table.times(mean.index, times)
        return Origin(None, names, list(range(-len(self.table.columns), 0)), times)

    def replaced(self, values: Array) -> Any:
        return values if self.table is None else self.table.replaced(values)

    def rows(self, values: Array, names: str | None = None) -> Any:
        return values if self.table is None else self.table.rows(values, names)

    def following(self, values: Array) -> Any:
        return values if self.table is None else self.table.following(values)


def only(found: list[Any], name: object) -> Any:
    """The one item, where a path might have held several."""
    if len(found) != 1:
        raise ValueError(f"{name} holds {len(found)} sequences, and this takes one; see read_all")
    return found[0]


def _each(frames: Any, model: Reader | None, name: str) -> list[Input]:
    if isinstance(frames, Sequence):
        return [Input(frames._native)]
    if isinstance(frames, str | PathLike):
        return [Input(native) for _, native in _native.read([frames], model=model)]
    if is_table(frames):
        table = Table(frames, name, model)
        return [Input(table.sequence, table)]
    return [Input(_native.Sequence(stored(frames), name))]


def one(frames: Frames, model: Reader | None = None, name: str = "the input") -> Input:
    """One sequence, read as ``model`` needs it."""
    found: Input = only(_each(frames, model, name), frames)
    return found


def is_list(given: object) -> bool:
    """Whether it lists sequences. Nested lists of numbers are one array."""
    if not isinstance(given, list | tuple):
        return isinstance(given, Iterator | ValuesView)
    return (
        not given
        or isinstance(given[0], str | PathLike)
        or getattr(given[0], "ndim", 0) > 0
        or (isinstance(given[0], Sequence))
    )


def each(items: Iterable[Frames], model: Reader | None = None) -> list[Input]:
    """A sequence for each item. Tables take the columns of the first one, by name."""
    found: list[Input] = []
    for at, item in enumerate(items):
        name = f"sequence {at}"
        if model is None and found and is_table(item):
            table = Table(item, name, None, found[0].native.channels)
            found.append(Input(table.sequence, table))
        else:
            found.append(one(item, model, name))
    return found


def several(given: Any) -> list[Input]:
    """Every sequence in one input or in a list of them, to learn from."""
    if not is_list(given):
        return _each(given, None, "the input")
    items = list(given)
    if items and all(isinstance(item, str | PathLike) for item in items):
        return [Input(native) for _, native in _native.read(items)]
    return each(items)
