"""Labelling sequences by their shapes and their evidence under each class."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from . import _native
from ._convert import Path, to_json
from ._inputs import Frames, each, one
from ._model import Model


@dataclass(frozen=True)
class Ranking:
    """Every label's account of a sequence. The dictionaries have the best label first."""

    label: str
    """The best label."""
    posterior: dict[str, float]
    """The probability of each label. After training on examples it weighs more than the evidence."""
    log_evidence: dict[str, float]
    """log p(sequence | label) in nats."""
    fits: bool
    """False if the sequence is less likely, under every class, than a true member ever was."""


class Classifier:
    """A model for each label. It pickles as the bytes of its file."""

    def __init__(self, native: _native.Classifier) -> None:
        if not isinstance(native, _native.Classifier):
            raise TypeError("get a classifier from Classifier.fit, .from_models or .load")
        self._native = native

    @classmethod
    def fit(cls, sequences: Iterable[Frames], labels: Iterable[object], **settings: Any) -> Classifier:
        """Learn from sequences and their labels, which are kept as text.

        Of the settings of ``framefold.fit``, it takes ``dim``, ``scaling`` and ``budget``.
        """
        natives, names = [given.native for given in each(sequences)], [str(label) for label in labels]
        if len(natives) != len(names):
            raise ValueError(f"there are {len(natives)} sequences but {len(names)} labels")
        return cls(_native.Classifier.fit(list(zip(names, natives, strict=True)), to_json(settings)))

    @classmethod
    def from_models(cls, models: Mapping[str, Model]) -> Classifier:
        """Join models that were fitted apart. Posteriors are then Bayes' rule, with equal priors."""
        return cls(_native.Classifier.from_models([(label, model._native) for label, model in models.items()]))

    @classmethod
    def load(cls, path: Path) -> Classifier:
        """Open a classifier that ``save`` or the command line wrote."""
        return cls(_native.Classifier.load(path))

    def save(self, path: Path) -> None:
        """Write the classifier to one file."""
        self._native.save(path)

    def __getstate__(self) -> bytes:
        return self._native.to_bytes()

    def __setstate__(self, state: bytes) -> None:
        self._native = _native.Classifier.from_bytes(state)

    @property
    def labels(self) -> list[str]:
        """The labels, sorted if the classifier was fitted to examples."""
        return self._native.labels

    @property
    def models(self) -> dict[str, Model]:
        """A model of each label, to sample from or to score frame by frame."""
        return dict(zip(self.labels, map(Model, self._native.models), strict=True))

    @property
    def validation_accuracy(self) -> float | None:
        """The share of examples that cross-validation labelled rightly, if every class had two."""
        return self._native.validation_accuracy

    def __repr__(self) -> str:
        return f"<framefold.Classifier of {self.labels}>"

    def classify(self, frames: Frames) -> Ranking:
        """Rank the labels for one sequence."""
        return self._rank([one(frames, self._native).native])[0]

    def classify_all(self, sequences: Iterable[Frames]) -> list[Ranking]:
        """Rank the labels for each sequence. This is quicker than one at a time."""
        return self._rank([given.native for given in each(sequences, self._native)])

    def _rank(self, natives: list[_native.Sequence]) -> list[Ranking]:
        return [
            Ranking(
                classes[0][0],
                {label: posterior for label, _, posterior in classes},
                {label: evidence for label, evidence, _ in classes},
                fits,
            )
            for classes, fits in self._native.classify(natives)
        ]
