"""Python's values in the forms that the extension takes."""

import json
import operator
from collections.abc import Mapping
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Path: TypeAlias = str | PathLike[str]
Array: TypeAlias = NDArray[Any]
Reals: TypeAlias = NDArray[np.float64]

_STORED = {"u1", "u2", "f4", "f8"}
_NATIVE = {np.dtype(code) for code in _STORED}


def stored(values: ArrayLike) -> Array:
    """The values as the library stores them. An array that already is so is not copied."""
    if type(values) is np.ndarray and values.ndim and values.dtype in _NATIVE and values.flags.carray:
        return values
    array = np.asanyarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"frames must be real numbers, not {array.dtype}; write NaN for a missing value")
    if array.ndim == 0:
        raise ValueError("frames need a time axis; arrays are (T), (T, D), (T, H, W) or (T, H, W, C)")
    code = array.dtype.str[1:]
    if np.ma.is_masked(array):
        code = "f4" if code in ("u1", "u2", "f4") else "f8"
        array = np.ma.filled(array.astype(code), np.nan)
    return np.require(array, code if code in _STORED else "f8", ["C", "A", "E"])


def reals(values: ArrayLike, name: str, axes: int) -> Reals:
    """A vector or a matrix of doubles. Where a matrix is wanted, a vector is one column."""
    array = np.atleast_1d(values).astype(np.float64, casting="same_kind", copy=False)
    if array.ndim > axes:
        raise ValueError(f"{name} must be a {'vector' if axes == 1 else 'matrix'}, not of shape {array.shape}")
    return np.require(np.asarray(array[:, None] if array.ndim < axes else array), requirements="A")


def whole(value: int, name: str) -> int:
    """A count or a seed."""
    if not 0 <= operator.index(value) < 2**64:
        raise ValueError(f"{name} is {value}, and must be from 0 to 2**64 - 1")
    return operator.index(value)


def optional_whole(value: int | None, name: str) -> int | None:
    """A count, or None for the library's default."""
    return None if value is None else whole(value, name)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a setting cannot be a {type(value).__name__}")


def to_json(options: Mapping[str, Any]) -> str:
    """Keyword arguments as JSON. None means that one is not given."""
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        if isinstance(value, float | np.floating) and not np.isfinite(value):
            raise ValueError(f"{name} is {value}, and must be finite")
    return json.dumps(given, default=_plain, allow_nan=False)


def settings_of(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that give these settings again."""
    given = {name: value for name, value in fields.items() if value is not False and value not in (None, [])}
    return {"lambda_" if name == "lambda" else name: value for name, value in given.items()}
