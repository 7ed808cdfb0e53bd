"""pandas objects as sequences, and results in their form. pandas is never imported for other input."""

import logging
import sys
from typing import Any

import numpy as np

from . import _native
from ._convert import Array, Reals, stored

_TIME_NAMES = {"time", "timestamp", "datetime", "date"}


def is_table(value: object) -> bool:
    """Whether it is a DataFrame or a Series."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


def _name(label: object) -> str:
    return " ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def _tells_time(label: object, dtype: Any) -> bool:
    return dtype.kind in "mM" or (dtype.kind in "iuf" and _name(label).strip().lower() in _TIME_NAMES)


def _times(stamps: Any, name: str) -> Reals:
    if stamps.hasnans:
        raise ValueError(f"{name}: row {stamps.isna().argmax()} has no time; drop that row")
    # Nanoseconds since 1970 are too many digits for a double.
    ticks = stamps.asi8 if stamps.dtype.kind in "mMO" else stamps.to_numpy(np.float64)
    return np.asarray(ticks - ticks[:1], np.float64)


class Table:
    """A DataFrame or a Series: which of its columns are channels, and what tells its time."""

    def __init__(self, source: Any, name: str, wanted: list[str] | None) -> None:
        """``wanted`` are a model's channels, which are found by name."""
        import pandas

        self._source = source
        frame = source.to_frame() if source.ndim == 1 else source
        names, dtypes = [_name(label) for label in frame.columns], list(frame.dtypes)
        clocks = [at for at, dtype in enumerate(dtypes) if _tells_time(names[at], dtype)]
        others = [at for at in range(len(names)) if at not in clocks]
        self._columns = [at for at in others if dtypes[at].kind in "biuf"]
        if wanted is None:
            for at in sorted(set(others) - set(self._columns)):
                logging.getLogger("framefold").warning("%s: left out %r, which is not numbers", name, names[at])
        elif source.ndim == 2 and [names[at] for at in self._columns] != wanted:
            self._columns = self._find(wanted, names, name)
        if not self._columns:
            raise ValueError(f"{name} has no column of numbers")

        stamps = frame.index
        if not (_tells_time(stamps.name, stamps.dtype) or isinstance(stamps, pandas.PeriodIndex)):
            clocks = [at for at in clocks if at not in self._columns]
            stamps = pandas.Index(frame.iloc[:, clocks[0]]) if clocks else None
        elif stamps.dtype.kind in "mM" and getattr(stamps, "freq", None) is not None and stamps.freq.n > 0:
            # It declares each row one step, as business days do over a weekend.
            stamps = None

        self._whole = self._columns == list(range(len(names)))
        chosen = source if self._whole else frame.iloc[:, self._columns]
        plain = all(isinstance(dtypes[at], np.dtype) and dtypes[at].kind in "iuf" for at in self._columns)
        values = chosen.to_numpy() if plain else chosen.to_numpy(np.float64, na_value=np.nan)
        self._labels = frame.columns[self._columns]
        # pandas numbers the columns that nobody named.
        named = source.ndim == 2 and not pandas.api.types.is_integer_dtype(frame.columns)
        self.sequence = _native.Sequence(
            stored(values),
            name,
            [names[at] for at in self._columns] if named else None,
            None if stamps is None else _times(stamps, name),
        )

    def _find(self, wanted: list[str], names: list[str], name: str) -> list[int]:
        """The wanted columns, or all in their order if none has a wanted name."""
        if not set(wanted) & set(names):
            return self._columns
        for channel in wanted:
            if names.count(channel) != 1:
                problem = "several columns" if channel in names else "no column"
                raise ValueError(f"{name} has {problem} {channel!r}; the model needs {', '.join(wanted)}")
        return [names.index(channel) for channel in wanted]

    def rows(self, values: Array, names: str | None = None) -> Any:
        """Any result with a row for each of the table's. ``names`` labels it, or its numbered columns."""
        import pandas

        if values.ndim == 1:
            return pandas.Series(values, self._source.index, name=names, copy=False)
        labels = self._labels if names is None else [f"{names}{at + 1}" for at in range(values.shape[1])]
        return pandas.DataFrame(values, self._source.index, labels, copy=False)

    def replaced(self, values: Array) -> Any:
        """The table with these values in its channels."""
        if self._source.ndim == 1:
            return self.rows(values.reshape(-1), self._source.name)
        values = values.reshape(len(values), -1)
        if self._whole:
            return self.rows(values)
        table = self._source.copy()
        table.isetitem(self._columns, values)
        return table

    def following(self, values: Array) -> Any:
        """Frames that follow the table's, with its index continued if that is regular."""
        import pandas

        index, count = self._source.index, len(values)
        step = getattr(index, "freq", None) or getattr(index, "inferred_freq", None)
        if isinstance(index, pandas.RangeIndex):
            first = index[-1] + index.step
            index = pandas.RangeIndex(first, first + count * index.step, index.step, name=index.name)
        elif step is not None:
            ranges: dict[str, Any] = {
                "M": pandas.date_range,
                "m": pandas.timedelta_range,
                "O": pandas.period_range,
            }
            index = ranges[index.dtype.kind](index[-1], periods=count + 1, freq=step, name=index.name)[1:]
        else:
            index = pandas.RangeIndex(1, count + 1, name="steps ahead")
        if self._source.ndim == 1:
            return pandas.Series(values.reshape(-1), index, name=self._source.name, copy=False)
        return pandas.DataFrame(values, index, self._labels, copy=False)
