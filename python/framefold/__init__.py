"""Nonlinear latent dynamical models of video and multichannel series.

``fit`` learns a ``Model``, which samples, smooths, filters, forecasts, scores and detects. Arrays
have time first: (T,), (T, D), (T, H, W) or (T, H, W, C). NaN is a missing value.
``framefold.sklearn`` needs scikit-learn, and so is imported on first use.
"""

import importlib
from typing import TYPE_CHECKING

from . import _native, inference, prior, scenes
from ._classify import Classifier, Ranking
from ._files import read, read_all, read_labelled, write
from ._inputs import Sequence
from ._model import Detector, Model, Tracker, decompose, embed, fit, load, sample, smooth
from ._progress import set_progress
from ._results import Decomposition, Detection, Embedding, Estimate, Event, Forecast, Sample

__all__ = [
    "Classifier",
    "Decomposition",
    "Detection",
    "Detector",
    "Embedding",
    "Estimate",
    "Event",
    "Forecast",
    "Model",
    "Ranking",
    "Sample",
    "Sequence",
    "Tracker",
    "decompose",
    "embed",
    "fit",
    "inference",
    "load",
    "prior",
    "read",
    "read_all",
    "read_labelled",
    "sample",
    "scenes",
    "set_progress",
    "set_threads",
    "smooth",
    "write",
]
__version__ = _native.VERSION


def set_threads(threads: int | None) -> None:
    """Use at most this many threads in this process, or with None one for each core.

    It changes results only by rounding.
    """
    _native.set_threads(threads)


if not TYPE_CHECKING:

    def __getattr__(name):
        if name == "sklearn":
            return importlib.import_module(".sklearn", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
