"""The filter and the GPDM on their own, against dense formulas."""

import pickle

import numpy as np
import pytest
from conftest import circling
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal, norm

import framefold
from framefold import inference
from framefold.inference import Dynamics, Observation
from framefold.prior import Gpdm, GpdmKernel, GpdmPrior

A, Q = np.array([[0.9, 0.3], [-0.2, 0.8]]), np.array([[0.2, 0.05], [0.05, 0.1]])
C, R = np.array([[1.0, 0.5], [0.0, 2.0], [1.0, -1.0]]), np.array([0.1, 0.2, 0.3])
START = np.array([1.0, -1.0])


def dense_posterior(frames):
    """The joint Gaussian of all states and frames, conditioned on the values that were seen."""
    steps = len(frames)
    power = np.linalg.matrix_power
    spread = np.block([[power(A, t - s) if s <= t else 0 * A for s in range(steps)] for t in range(steps)])
    shocks = np.kron(np.eye(steps), Q)
    shocks[:2, :2] = np.eye(2)
    mean, covariance, seen = spread[:, :2] @ START, spread @ shocks @ spread.T, ~np.isnan(frames.ravel())
    read, values = np.kron(np.eye(steps), C)[seen], frames.ravel()[seen]
    outer = read @ covariance @ read.T + np.diag(np.tile(R, steps)[seen])
    gain = np.linalg.solve(outer, read @ covariance).T
    evidence = multivariate_normal(read @ mean, outer).logpdf(values)
    return mean + gain @ (values - read @ mean), covariance - gain @ read @ covariance, evidence


@pytest.mark.parametrize("transition", [A, lambda step, state: A @ state])
@pytest.mark.parametrize("mean", [C, lambda step, state: list(C @ state)])
def test_linear_models_give_the_exact_posterior(transition, mean):
    frames = np.random.default_rng(0).normal(size=(8, 3))
    frames[3] = frames[5, 1] = np.nan
    parts = Dynamics(transition, Q, START, 1), Observation(mean, R)
    smoothed, filtered = inference.smooth(frames, *parts, paths=2), inference.filter(frames, *parts)
    means, covariance, evidence = dense_posterior(frames)
    assert_allclose(smoothed.mean.ravel(), means, atol=1e-9)
    assert_allclose(smoothed.covariance[3], covariance[6:8, 6:8], atol=1e-9)
    assert_allclose(filtered.mean[4], dense_posterior(frames[:5])[0][-2:], atol=1e-9)
    assert smoothed.log_evidence == pytest.approx(evidence) and np.shape(smoothed.paths) == (2, 8, 2)


@pytest.mark.parametrize(
    ("dynamics", "observation", "kind"),
    [
        (Dynamics(lambda step, state: 1 / 0, Q, START, 1), Observation(C, R), ZeroDivisionError),
        (Dynamics(A, Q, START, 1), Observation(lambda step, state: {}[step], R), KeyError),
        (Dynamics(A, Q, START, 1), Observation(lambda step, state: state, R), ValueError),
        (Dynamics(A, Q, START, 1), Observation(lambda step, state: C @ state, R, reads=5), ValueError),
        (Dynamics(A, -Q, START, 1), Observation(C, R), ValueError),
        (Dynamics(C, Q, START, 1), Observation(C, R), ValueError),
        (Dynamics(A, Q, START, 1), Observation(A, 1), ValueError),
        (Dynamics(A, Q, START, 1), Observation(C, 0), ValueError),
    ],
)
def test_faults_in_a_users_model_are_raised(dynamics, observation, kind):
    with pytest.raises(kind):
        inference.smooth(np.ones((4, 3)), dynamics, observation)


def test_a_function_may_call_the_library_even_on_one_thread(model):
    dim = model.settings["dim"]
    parts = Dynamics(np.eye(dim), 0.1, np.zeros(dim), 1), Observation(lambda _, z: model.decode(z[None]), 0.1)
    framefold.set_threads(1)
    try:
        assert np.isfinite(inference.filter(circling(3), *parts).log_evidence)
    finally:
        framefold.set_threads(None)


def test_the_gpdm_prior_is_wangs_density_with_its_gradient():
    path = circling(12)[:, :2]
    prior = GpdmPrior(GpdmKernel(linear=[0.5, 0.5], rbf=1.2, sharpness=[2, 2], noise=0.1))
    inputs = path[:-1]
    squares = ((inputs[:, None] - inputs) ** 2).sum(axis=2)
    kernel = 0.5 * inputs @ inputs.T + 1.2 * np.exp(-squares) + 0.1 * np.eye(11)
    expected = multivariate_normal(cov=kernel).logpdf(path[1:].T).sum() + norm.logpdf(path[0]).sum()
    assert prior.log_density(path) == pytest.approx(expected)
    nudge = np.zeros_like(path)
    nudge[4, 1] = 1e-6
    slope = (prior.log_density(path + nudge) - prior.log_density(path - nudge)) / 2e-6
    assert prior.gradient([path]).paths[0][4, 1] == pytest.approx(slope, rel=1e-5)


def test_a_gpdm_learns_samples_filters_and_pickles(series):
    path = series[:150, :2]
    gpdm = Gpdm(path, inducing=40)
    assert_allclose(gpdm.predict(np.r_[path[9], path[8]])[0][:2], path[10], atol=0.08)
    assert np.median(np.hypot(*gpdm.sample(200).T)) == pytest.approx(1, abs=0.2)
    assert_array_equal(pickle.loads(pickle.dumps(gpdm)).sample(20, seed=3), gpdm.sample(20, seed=3))
    noisy = path + np.random.default_rng(1).normal(0, 0.2, path.shape)
    assert np.std(inference.smooth(noisy, gpdm, Observation(np.eye(2), 0.04)).mean[:, :2] - path) < 0.1
    assert gpdm.prior.refine(path, series[:150], evaluations=3)[0].shape == path.shape
    with pytest.raises(ValueError, match="needs 4"):
        gpdm.predict([1, 2])
