"""The estimators, under scikit-learn's own checks and in its tools."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import framefold
from framefold.sklearn import DynamicKernelPCA, EvidenceClassifier


def inapplicable(estimator):
    """With delays, a row's latents depend on the rows before it."""
    checks = ["check_methods_sample_order_invariance", "check_methods_subset_invariance"]
    return dict.fromkeys(checks if getattr(estimator, "delays", None) else [], "the rows are in time order")


@parametrize_with_checks(
    [DynamicKernelPCA(), DynamicKernelPCA(delays=2), EvidenceClassifier()],
    expected_failed_checks=inapplicable,
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_the_transformer_unrolls_unseen_frames_in_a_pipeline():
    frames, states = framefold.scenes.roll(1200, seed=1)
    pipeline = make_pipeline(DynamicKernelPCA(n_components=2), StandardScaler(), LinearRegression())
    fitted = clone(pipeline).fit(frames[:1000], states[:1000])
    assert fitted.score(frames[1000:], states[1000:]) > 0.9


def test_the_transformer_gives_the_latents_of_embed(series):
    latents = DynamicKernelPCA(2).fit_transform(series, lengths=[100, 200])
    expected = np.concatenate(framefold.embed([series[:100], series[100:]], dim=2).latents)
    np.testing.assert_allclose(latents, expected, atol=1e-6)
    with pytest.raises(ValueError, match="300 rows"):
        DynamicKernelPCA(2).fit(series, lengths=[100, 100])


def test_a_search_by_evidence_finds_that_a_circle_needs_two_latents(series):
    search = GridSearchCV(DynamicKernelPCA(kernel="linear", delays=0), {"n_components": [1, 2]}, cv=TimeSeriesSplit(2))
    best = search.fit(series).best_estimator_
    assert best.n_components_ == 2
    assert np.abs(best.inverse_transform(best.transform(series)) - series).max() < 0.1


def test_the_transformer_takes_video_and_gives_dataframes(clip):
    latents = DynamicKernelPCA(2).set_output(transform="pandas").fit_transform(clip)
    assert list(latents.columns) == ["dynamickernelpca0", "dynamickernelpca1"] and len(latents) == len(clip)


def test_the_classifier_takes_sequences_of_unequal_length_in_a_search(examples):
    sequences, labels = examples
    doubled = FunctionTransformer(lambda items: [2 * item for item in items])
    grid = {"evidenceclassifier__n_components": [2, 3]}
    search = GridSearchCV(make_pipeline(doubled, EvidenceClassifier()), grid, cv=2, error_score="raise")
    assert search.fit(sequences, labels).best_score_ == 1
    assert list(search.predict(sequences)) == labels


@pytest.mark.parametrize("form", [np.stack, pd.Series, lambda items: [pd.DataFrame(item) for item in items]])
def test_the_classifier_takes_other_containers_and_numbers_as_labels(examples, form):
    sequences = form([sequence[:40] for sequence in examples[0]])
    # As text, 10 sorts before 9.
    labels = [9 if label == "slow" else 10 for label in examples[1]]
    assert cross_val_score(EvidenceClassifier(), sequences, labels, cv=2, error_score="raise").min() == 1
