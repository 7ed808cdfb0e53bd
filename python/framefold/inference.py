"""The unscented filter and smoother on their own, over your dynamics and observation.

With matrices they are the Kalman filter and the Rauch-Tung-Striebel smoother. Steps count from 0.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._convert import Reals, optional_whole, reals, whole
from ._inputs import Frames, one
from .prior import Gpdm

__all__ = ["Dynamics", "Observation", "Posterior", "filter", "smooth"]

#: A matrix, or a function of a step and a vector that gives a vector.
Map: TypeAlias = ArrayLike | Callable[[int, Reals], ArrayLike]


def _vectors(function: Callable[[int, Reals], ArrayLike]) -> Callable[[int, Reals], Reals]:
    return lambda step, state: np.asarray(function(step, state), np.float64).reshape(-1)


def _covariance(given: ArrayLike, size: int) -> Reals:
    if np.ndim(given) < 2:
        return np.diag(np.broadcast_to(reals(given, "variances", 1), size))
    return reals(given, "a covariance", 2)


@dataclass(frozen=True, eq=False)
class Dynamics:
    """x′ = transition(x) + noise. A covariance is a matrix, a vector of variances or one variance."""

    transition: Map
    """An (n, n) matrix, or ``function(step, state)`` that gives the mean state at ``step + 1``."""
    noise: ArrayLike
    """The covariance of the noise, which may be singular."""
    start_mean: ArrayLike
    """The mean of the state at step 0."""
    start_covariance: ArrayLike
    """Its covariance."""

    def _build(self) -> _native.Dynamics:
        mean = reals(self.start_mean, "the start's mean", 1)
        rest = _covariance(self.noise, len(mean)), mean, _covariance(self.start_covariance, len(mean))
        if callable(self.transition):
            return _native.Dynamics(np.eye(len(mean)), _vectors(self.transition), *rest)
        return _native.Dynamics(reals(self.transition, "the transition", 2), None, *rest)


@dataclass(frozen=True, eq=False)
class Observation:
    """y = mean(z) + noise, where z is the leading coordinates of the state."""

    mean: Map
    """A (D, d) matrix, or ``function(step, z)`` that gives the mean frame."""
    noise: ArrayLike
    """The variance of each of the D values, or one for all."""
    reads: int | None = None
    """d, for a function; by default the whole state. Each update calls it 2d + 1 times an iteration."""

    def _build(self, state: int, width: int) -> _native.Observation:
        variances = reals(self.noise, "the observation's noise", 1)
        variances = np.repeat(variances, width) if len(variances) == 1 else variances
        if callable(self.mean):
            reads = state if self.reads is None else whole(self.reads, "reads")
            return _native.Observation(np.empty((0, reads)), _vectors(self.mean), variances)
        return _native.Observation(reals(np.atleast_2d(self.mean), "the observation", 2), None, variances)


@dataclass(frozen=True, eq=False)
class Posterior:
    """The state at each step."""

    mean: Reals
    """(T, n)."""
    covariance: Reals
    """(T, n, n)."""
    log_evidence_by_frame: Reals
    """log p(frame | earlier frames)."""
    paths: list[Reals]
    """The draws of the whole path that were asked for, each (T, n)."""

    @property
    def log_evidence(self) -> float:
        """log p(frames) in nats."""
        return float(self.log_evidence_by_frame.sum())


def _infer(
    frames: Frames,
    dynamics: Dynamics | Gpdm,
    observation: Observation,
    iterations: int | None,
    paths: int | None,
    seed: int,
) -> Posterior:
    given = one(frames).native
    moving: _native.Dynamics | _native.Gpdm
    if isinstance(dynamics, Gpdm):
        moving, size = dynamics._native, len(dynamics.prior.kernel.linear)
    else:
        moving, size = dynamics._build(), np.size(dynamics.start_mean)
    seeing = observation._build(size, int(np.prod(given.values().shape[1:])))
    iterations = optional_whole(iterations, "iterations")
    means, covariances, terms, drawn = _native.infer(given, moving, seeing, iterations, paths, seed)
    return Posterior(means.reshape(-1, size), covariances.reshape(-1, size, size), terms, drawn)


def filter(
    frames: Frames, dynamics: Dynamics | Gpdm, observation: Observation, *, iterations: int | None = None
) -> Posterior:
    """The state at each step, given the frames up to it. Row t is step t, and NaN is a missing value.

    Args:
        iterations: The most linearisations in an update: 5 by default, and 1 in the textbook filter.
    """
    return _infer(frames, dynamics, observation, iterations, None, 0)


def smooth(
    frames: Frames,
    dynamics: Dynamics | Gpdm,
    observation: Observation,
    *,
    iterations: int | None = None,
    paths: int = 0,
    seed: int = 0,
) -> Posterior:
    """As ``filter``, given all the frames, and with so many ``paths`` drawn from the posterior."""
    return _infer(frames, dynamics, observation, iterations, whole(paths, "paths"), whole(seed, "seed"))
