"""Estimators for scikit-learn's Pipeline, clone and GridSearchCV."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from ._classify import Classifier, Ranking
from ._convert import Array, Reals
from ._inputs import is_list
from ._model import embed, fit

__all__ = ["DynamicKernelPCA", "EvidenceClassifier"]

_ARRAYS = {
    "allow_nd": True,
    "dtype": [np.float64, np.float32, np.uint8, np.uint16],
    "ensure_all_finite": "allow-nan",
}


def _split(rows: Array, lengths: ArrayLike | None) -> list[Array]:
    if lengths is None:
        return [rows]
    lengths = np.asarray(lengths)
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu" or (lengths < 1).any() or lengths.sum() != len(rows):
        raise ValueError(f"lengths must be whole numbers above 0 that sum to the {len(rows)} rows of X")
    return np.split(rows, np.cumsum(lengths)[:-1])


class DynamicKernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Kernel PCA under a prior that the latents move smoothly in time.

    The rows of X are frames in time order, so do not shuffle them: use ``TimeSeriesSplit`` or plain
    ``KFold``. X may have images for rows, and NaN. A parameter left as None is chosen from the data.

    Args:
        n_components: The number of latents.
        kernel: ``"gaussian"`` or ``"linear"``.
        width: The Gaussian kernel's width, in spacings between landmark frames.
        alpha: The weight of the map's smoothness, which is ``lambda_`` elsewhere.
        momentum, jitter, delays, components, scaling, paper: As for ``framefold.fit``.

    Attributes:
        model_: The fitted ``framefold.Model``.
        n_components_: The number of latents that was given or chosen.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: str | None = None,
        width: float | None = None,
        alpha: float | None = None,
        momentum: float | None = None,
        jitter: float | None = None,
        delays: int | None = None,
        components: int | None = None,
        scaling: str | None = None,
        paper: bool = False,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.width = width
        self.alpha = alpha
        self.momentum = momentum
        self.jitter = jitter
        self.delays = delays
        self.components = components
        self.scaling = scaling
        self.paper = paper

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def fit(self, X: ArrayLike, y: object = None, lengths: ArrayLike | None = None) -> DynamicKernelPCA:
        """Learn the map. If X is several sequences end to end, ``lengths`` has the rows in each."""
        sequences = _split(validate_data(self, X, ensure_min_samples=2, **_ARRAYS), lengths)
        settings = self.get_params()
        settings["dim"], settings["lambda_"] = settings.pop("n_components"), settings.pop("alpha")
        if not self.paper:
            # A whole model would choose the map that predicts best, and not the one that unfolds best.
            settings = embed(sequences, **settings).settings | {"dynamics": "linear"}
        self.model_ = fit(sequences, **settings)
        self.n_components_ = self._n_features_out = self.model_.settings["dim"]
        return self

    def _sequences(self, X: ArrayLike, lengths: ArrayLike | None) -> list[Array]:
        check_is_fitted(self)
        return _split(validate_data(self, X, reset=False, **_ARRAYS), lengths)

    def transform(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Reals:
        """The latents of each row."""
        return np.concatenate([self.model_.embed(sequence) for sequence in self._sequences(X, lengths)])

    def fit_transform(self, X: ArrayLike, y: object = None, lengths: ArrayLike | None = None) -> Reals:
        """Learn the map, and apply it."""
        return self.fit(X, y, lengths).transform(X, lengths)

    def inverse_transform(self, X: ArrayLike) -> Array:
        """The frame for each row of latents."""
        check_is_fitted(self)
        return self.model_.decode(check_array(X))

    def score(self, X: ArrayLike, y: object = None, lengths: ArrayLike | None = None) -> float:
        """The log evidence for each row, in nats."""
        sequences = self._sequences(X, lengths)
        return sum(map(self.model_.log_evidence, sequences)) / sum(map(len, sequences))


class EvidenceClassifier(ClassifierMixin, BaseEstimator):
    """Labels each sequence by the evidence of a dynamical model for each class.

    A sample is a whole sequence. X is a list of arrays, DataFrames or paths, whose lengths may differ;
    or an array of shape (samples, T), (samples, T, D), (samples, T, H, W) or (samples, T, H, W, C).

    Args:
        n_components: The number of latents; None chooses it.
        scaling, budget: As for ``framefold.fit``.

    Attributes:
        classes_: The labels, sorted.
        classifier_: The fitted ``framefold.Classifier``, whose labels are ``classes_`` as text.
    """

    def __init__(
        self, n_components: int | None = None, *, scaling: str | None = None, budget: float | None = None
    ) -> None:
        self.n_components = n_components
        self.scaling = scaling
        self.budget = budget

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def _sequences(self, X: Any, fitting: bool) -> list[Any]:
        # Model selection cuts up a Series or an array of objects, whose items are then the sequences.
        objects = getattr(X, "ndim", None) == 1 and getattr(X, "dtype", np.dtype(float)).kind in "OU"
        listed = isinstance(X, list | tuple) and (is_list(X) or len({np.shape(item) for item in X}) > 1)
        if objects or listed:
            for stale in ("n_features_in_", "feature_names_in_"):
                if fitting and hasattr(self, stale):
                    delattr(self, stale)
            return list(X)
        return list(validate_data(self, X, reset=fitting, ensure_min_features=1 + fitting, **_ARRAYS))

    def fit(self, X: Any, y: ArrayLike) -> EvidenceClassifier:
        """Learn a model for each label in y."""
        if y is None:
            raise ValueError("EvidenceClassifier requires y to be passed, but the target y is None")
        sequences, labels = self._sequences(X, True), column_or_1d(y, warn=True)
        check_classification_targets(check_array(labels, ensure_2d=False, dtype=None, input_name="y"))
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("y has only one class, and a classifier needs two or more")
        self.classifier_ = Classifier.fit(
            sequences, classes[codes], dim=self.n_components, scaling=self.scaling, budget=self.budget
        )
        self.classes_: Array = classes
        return self

    def _rankings(self, X: Any) -> list[Ranking]:
        check_is_fitted(self)
        return self.classifier_.classify_all(self._sequences(X, False))

    def _table(self, rows: list[dict[str, float]]) -> Reals:
        names = [str(label) for label in self.classes_]
        return np.array([[row[name] for name in names] for row in rows]).reshape(-1, len(names))

    def predict_proba(self, X: Any) -> Reals:
        """The probability of each of ``classes_`` for each sequence, calibrated on the training set."""
        return self._table([ranking.posterior for ranking in self._rankings(X)])

    def log_evidence(self, X: Any) -> Reals:
        """log p(sequence | class) in nats, for each sequence and each of ``classes_``."""
        return self._table([ranking.log_evidence for ranking in self._rankings(X)])

    def predict(self, X: Any) -> Array:
        """The most probable label of each sequence."""
        best: Array = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
