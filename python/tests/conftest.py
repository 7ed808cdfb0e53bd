"""Small scenes and models that the tests share."""

import numpy as np
import pytest

import framefold


def circling(frames, seed=0, pace=0.2):
    """Three channels that go round a circle at an uneven pace, with a little noise."""
    rng = np.random.default_rng(seed)
    angle = np.cumsum(pace * (1 + 0.05 * rng.normal(size=frames))) + seed
    clean = np.column_stack([np.cos(angle), np.sin(angle), np.cos(angle + 1)])
    return clean + 0.01 * rng.normal(size=clean.shape)


@pytest.fixture(scope="session")
def series():
    return circling(300)


@pytest.fixture(scope="session")
def model(series):
    return framefold.fit(series)


@pytest.fixture(scope="session")
def clip():
    return framefold.scenes.flag(80, size=12).frames


@pytest.fixture(scope="session")
def video_model(clip):
    return framefold.fit(clip)


@pytest.fixture(scope="session")
def examples():
    """Sequences of unequal length, and their labels."""
    paces = {"slow": 0.15, "fast": 0.45}
    labels = ["slow", "fast"] * 6
    return [circling(40 + seed, seed, paces[label]) for seed, label in enumerate(labels)], labels
