"""The Gaussian process dynamical model on its own: a prior over paths, and the dynamics it predicts.

A path is an array with a row for each step and a column for each latent. Several go in a list.
"""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._convert import Reals, optional_whole, reals, to_json, whole
from ._inputs import is_list

__all__ = ["Gpdm", "GpdmKernel", "GpdmPrior", "Gradient"]


def _paths(paths: Any) -> list[Reals]:
    return [reals(path, "a path", 2) for path in (paths if is_list(paths) else [paths])]


@dataclass(frozen=True)
class GpdmKernel:
    """k(a, b) = Σ linearᵢ aᵢbᵢ + rbf · exp(−½ Σ sharpnessᵢ (aᵢ − bᵢ)²), plus noise for a point with itself.

    The lists have an entry for each input: the prior's order times the number of latents.
    """

    linear: list[float]
    rbf: float
    sharpness: list[float]
    noise: float


class Gradient(NamedTuple):
    """A log density, and its derivatives by each value of each path and by each hyperparameter."""

    log_density: float
    paths: list[Reals]
    kernel: GpdmKernel


@dataclass(frozen=True)
class GpdmPrior:
    """The density of paths, with the transition function integrated out. The defaults are Wang's form."""

    kernel: GpdmKernel
    """The kernel on the inputs."""
    order: int = 1
    """1 if the input is the latents, or 2 if it is those followed by the ones before."""
    increments: bool = False
    """Whether steps are modelled in place of positions, which suits smooth paths."""
    centre: list[float] | None = None
    """The origin of each latent; 0 if not given."""
    scales: list[float] | None = None
    """The unit of each latent's target; 1 if not given."""
    start: list[float] | None = None
    """The standard deviation of each latent in the first ``order`` steps; 1 if not given."""

    @classmethod
    def learn(cls, paths: Any, *, order: int | None = None, evaluations: int | None = None) -> GpdmPrior:
        """The prior on increments that best explains ``paths``, after at most so many ``evaluations``."""
        order, evaluations = optional_whole(order, "order"), optional_whole(evaluations, "evaluations")
        return cls._parse(_native.gpdm_learn(_paths(paths), order, evaluations))

    @classmethod
    def _parse(cls, text: str) -> GpdmPrior:
        fields = json.loads(text)
        return cls(GpdmKernel(**fields.pop("kernel")), **fields)

    def _json(self) -> str:
        ones = np.ones(len(self.kernel.linear) // max(self.order, 1))
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return to_json({"centre": 0 * ones, "scales": ones, "start": ones} | given)

    def log_density(self, paths: Any) -> float:
        """log p(paths), for up to 10,000 transitions. The cost is cubic in their number."""
        return _native.gpdm_log_density(self._json(), _paths(paths))

    def gradient(self, paths: Any) -> Gradient:
        """log p(paths) with its gradients, under the same limit."""
        log_density, by_path, by_kernel = _native.gpdm_gradient(self._json(), _paths(paths))
        return Gradient(log_density, by_path, GpdmKernel(**json.loads(by_kernel)))

    def refine(self, paths: Any, observations: Any, *, evaluations: int | None = None) -> list[Reals]:
        """Move each path towards the balanced MAP estimate, given its (T, D) observations."""
        evaluations = optional_whole(evaluations, "evaluations")
        return _native.gpdm_refine(self._json(), _paths(paths), _paths(observations), evaluations)


class Gpdm:
    """Dynamics learned from paths, which ``framefold.inference`` can filter with.

    The state is the latents, followed at order 2 by those of the step before.

    Args:
        prior: The prior to condition on the paths; by default ``GpdmPrior.learn(paths)``.
        inducing: The most training states through which it predicts.
    """

    def __init__(self, paths: Any, prior: GpdmPrior | None = None, *, inducing: int | None = None) -> None:
        paths = _paths(paths)
        prior = prior or GpdmPrior.learn(paths)
        self._native = _native.Gpdm(prior._json(), paths, optional_whole(inducing, "inducing"))

    def __getstate__(self) -> bytes:
        return self._native.to_bytes()

    def __setstate__(self, state: bytes) -> None:
        self._native = _native.Gpdm.from_bytes(state)

    @property
    def prior(self) -> GpdmPrior:
        """The prior that was conditioned."""
        return GpdmPrior._parse(self._native.prior())

    def predict(self, state: ArrayLike) -> tuple[Reals, Reals]:
        """The mean and the covariance of the next state."""
        return self._native.predict(reals(state, "the state", 1))

    def sample(self, steps: int, *, seed: int = 0) -> Reals:
        """Draw a path of latents."""
        states = self._native.sample(whole(steps, "steps"), whole(seed, "seed"))
        return states[:, : states.shape[1] // self.prior.order]
