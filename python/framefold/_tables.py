"""pandas objects as sequences, and results in their form. pandas is never imported for other input."""

import sys
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._convert import Array, Reals

Reader: TypeAlias = _native.Model | _native.Classifier
"""What input is read for."""


def is_table(value: object) -> bool:
    """Whether it is a DataFrame or a Series."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


def _as_dates(cells: Any) -> Any:
    """The cells as a DatetimeIndex, if they are dates of any type, and otherwise None."""
    import pandas

    if isinstance(cells.dtype, pandas.PeriodDtype):
        return pandas.PeriodIndex(cells).to_timestamp()
    if cells.dtype.kind == "M" or (cells.dtype == object and pandas.api.types.infer_dtype(cells) == "date"):
        return pandas.DatetimeIndex(cells.to_numpy() if cells.dtype == object else cells)
    return None


def _seconds(times: Any) -> Reals:
    ticks = times.to_numpy()
    return np.asarray((ticks - np.zeros((), ticks.dtype)) / np.timedelta64(1, "s"))


def _column(cells: Any) -> Any:
    """An Index or a Series, as the extension takes a column."""
    import pandas

    if cells.dtype.kind in "biuf":
        return "truths" if cells.dtype.kind == "b" else "numbers", cells.to_numpy(np.float64, na_value=np.nan)
    if cells.dtype.kind == "m":
        return "durations", _seconds(pandas.TimedeltaIndex(cells))
    if (dates := _as_dates(cells)) is None:
        return ["" if absent else str(cell) for cell, absent in zip(cells.tolist(), cells.isna(), strict=True)]
    wall = _seconds(dates.tz_localize(None))
    return wall, wall - (wall if dates.tz is None else _seconds(dates.tz_convert(None)))


def _continued(cells: Any, times: list[Any]) -> Any:
    """Later ``times`` from the extension, in the type of ``cells``."""
    import pandas

    dates = _as_dates(cells)
    if dates is None and cells.dtype.kind != "m":
        later = pandas.Index(times)
        exact = cells.dtype.kind not in "iu" or (later.astype(float) % 1 == 0).all()
        return later.astype(cells.dtype) if exact else later
    micros = np.round(np.multiply(times, 1e6)).astype(np.int64)
    if dates is None:
        return pandas.to_timedelta(micros, "us").astype(cells.dtype)
    later = pandas.to_datetime(micros, unit="us")
    if isinstance(cells.dtype, pandas.PeriodDtype):
        return later.to_period(cells.dtype.freq)
    if dates.tz is not None:
        # Hours go on as they pass, and days by the wall clock.
        ahead = later - dates[-1].tz_localize(None)
        hourly = ahead[0] < pandas.Timedelta(days=1)
        later = dates[-1] + ahead if hourly else later.tz_localize(dates.tz, True, "shift_forward")
    return pandas.Index(later.date) if cells.dtype == object else later.astype(cells.dtype)


def _declares_its_steps(index: Any) -> bool:
    """Whether each row is one step, as business hours are over a night."""
    return index.dtype.kind in "mM" and getattr(index, "freq", None) is not None and index.freq.n > 0


def _is_even(index: Any) -> bool:
    """Whether dates or durations are a steady millisecond or more apart on the wall clock, as stamps can say."""
    steps = np.diff((index.tz_localize(None) if index.dtype.kind == "M" else index).to_numpy())
    return len(steps) > 1 and bool(steps.min() == steps.max() >= np.timedelta64(1, "ms"))


class Table:
    """A DataFrame or a Series. The extension says which columns are channels, and which tell the time."""

    def __init__(self, source: Any, name: str, model: Reader | None, wanted: list[str] | None = None) -> None:
        """The channels are found by name if a ``model`` or the ``wanted`` names are given."""
        import pandas

        self._source = source
        self._frame = frame = source.to_frame() if source.ndim == 1 else source
        index, labels = frame.index, frame.columns
        # Labels that concatenating or shuffling left behind tell no time.
        stale = index.name is None and index.dtype.kind in "iuf" and not index.is_monotonic_increasing
        if stale or (_declares_its_steps(index) and not _is_even(index)):
            index = pandas.RangeIndex(len(frame))
        self._levels = [index.get_level_values(level) for level in range(index.nlevels)]
        # pandas numbers the columns that nobody named.
        named = source.ndim == 2 and not pandas.api.types.is_integer_dtype(labels)
        header = []
        for row in range(labels.nlevels):
            corner = [labels.names[row]] * index.nlevels if labels.nlevels > 1 else index.names
            cells = labels.get_level_values(row) if named else [None] * len(labels)
            header.append(["" if cell is None else str(cell) for cell in (*corner, *cells)])
        columns = [_column(cells) for cells in (*self._levels, *(cells for _, cells in frame.items()))]
        self._native = _native.Table(name, header, columns, index.nlevels, model, wanted or [])
        self.sequence = self._native.sequence
        self.columns = [at - index.nlevels for at in self._native.channels]
        self.name = None if source.ndim == 2 or source.name is None else str(source.name)
        self._whole = self.columns == list(range(len(labels)))
        self._labels = labels[self.columns]
        self._single = all(dtype == np.float32 for dtype in frame.dtypes.iloc[self.columns])

    def times(self, index: Any, found: Array | None) -> Any:
        """For plots: an ``index`` of dates, by default its own; or the times ``found``; or an index that counts."""
        index = self._frame.index if index is None else index
        if (dates := _as_dates(index)) is not None:
            return dates
        counts = index.dtype.kind in "iuf" and index.is_monotonic_increasing and index.name != "steps ahead"
        return index if found is None and counts else found

    def rows(self, values: Array, names: str | None = None) -> Any:
        """Any result with a row for each of the table's. ``names`` labels it, or its numbered columns."""
        import pandas

        if values.ndim == 1:
            return pandas.Series(values, self._source.index, name=names, copy=False)
        labels = self._labels if names is None else [f"{names}{at + 1}" for at in range(values.shape[1])]
        return pandas.DataFrame(values, self._source.index, labels, copy=False)

    def replaced(self, values: Array) -> Any:
        """The table with these values in its channels."""
        values = values.astype(np.float32) if self._single else values
        if self._source.ndim == 1:
            return self.rows(values.reshape(-1), self._source.name)
        values = values.reshape(len(values), -1)
        if self._whole:
            return self.rows(values)
        table = self._source.copy()
        table.isetitem(self.columns, values)
        return table

    def following(self, values: Array) -> Any:
        """Frames that follow the table's, with its index and its time columns continued."""
        import pandas

        own, count, levels = self._frame.index, len(values), len(self._levels)
        times = dict(self._native.following(count))
        if isinstance(own, pandas.RangeIndex):
            index = pandas.RangeIndex(own[-1] + own.step, own[-1] + (count + 1) * own.step, own.step, name=own.name)
        elif _declares_its_steps(own):
            later = pandas.date_range if own.dtype.kind == "M" else pandas.timedelta_range
            index = later(own[-1], periods=count + 1, freq=own.freq, name=own.name)[1:]
        elif timed := [at for at in times if at < levels]:
            index = _continued(self._levels[timed[0]], times[timed[0]]).rename(own.names[timed[0]])
        else:
            index = pandas.RangeIndex(1, count + 1, name="steps ahead")
        if self._source.ndim == 1:
            return pandas.Series(values.reshape(-1), index, name=self._source.name, copy=False)
        table = pandas.DataFrame(values.reshape(count, -1), index, self._labels, copy=False)
        for at in sorted((at for at in times if at >= levels), reverse=True):
            cells = self._frame.iloc[:, at - levels]
            table.insert(0, cells.name, _continued(cells, times[at]), allow_duplicates=True)
        return table
