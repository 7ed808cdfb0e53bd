"""The verbs, on arrays."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
from conftest import circling
from numpy.testing import assert_allclose, assert_array_equal

import framefold

QUICK = {"kernel": "linear", "dynamics": "linear", "dim": 2, "order": 2}


def error(a, b):
    return np.sqrt(np.mean((np.asarray(a, float) - b) ** 2))


def test_smoothing_and_filtering_remove_noise_and_fill_gaps(model):
    clean = circling(120, seed=1)
    noisy = clean + np.random.default_rng(0).normal(0, 0.2, clean.shape)
    noisy[50:54] = np.nan
    smoothed, filtered = model.smooth(noisy, std=True), model.filter(noisy)
    assert error(smoothed.mean, clean) < error(filtered.mean, clean) < 0.2
    # The filter must first learn that this input is twenty times as noisy as the training frames.
    assert error(filtered.mean[60:], clean[60:]) < 0.1
    assert smoothed.std.shape == clean.shape and filtered.std is None
    assert smoothed.latents.shape == (120, model.settings["dim"])
    assert error(framefold.smooth(noisy).mean, clean) < 0.18


def test_a_tracker_gives_what_the_filter_does(model):
    live, tracker = circling(30, seed=2), model.tracker()
    assert_allclose([tracker.push(frame[None]).mean[0] for frame in live], model.filter(live).mean, atol=1e-12)


def test_a_forecast_follows_the_motion(model):
    whole = circling(70, seed=3)
    forecast = model.forecast(whole[:60], 10, paths=3)
    assert error(forecast.mean, whole[60:]) < 0.1
    assert (forecast.std > 0).all() and np.shape(forecast.paths) == (3, 10, 3)


def test_evidence_prefers_the_motion_that_was_learned(series):
    model = framefold.fit(series, dynamics="linear")
    unseen = circling(80, seed=4)
    assert model.log_evidence(unseen) > model.score(unseen[::-1]) + 50
    assert model.log_evidence_by_frame(unseen).sum() == pytest.approx(model.log_evidence(unseen))


def test_a_fault_is_detected_at_once_or_as_a_stream(model):
    faulty = circling(100, seed=5)
    faulty[95:, 1] += 1
    found, detector = model.detect(faulty), model.detector()
    assert found.alarms[95] and found.alarms[:95].sum() < 3 and found.heat.shape == faulty.shape
    # A file's windows reach both ways, so an event may begin a little early.
    assert 92 <= found.events[-1].first <= 95 and found.events[-1].channels
    live = model.detector().push(faulty)
    assert_allclose(np.concatenate([detector.push(part).scores for part in np.split(faulty, 4)]), live.scores)
    assert detector.finish().first == 95
    with pytest.raises(RuntimeError, match="finished"):
        detector.push(faulty)


def test_decoding_inverts_embedding(model, series):
    assert error(model.decode(model.embed(series)), series) < 0.05
    embedding = framefold.embed([series[:100], series[100:]], dim=2)
    assert [path.shape for path in embedding.latents] == [(100, 2), (200, 2)]
    assert framefold.embed(series, **embedding.settings).latents.shape == (300, 2)


def test_samples_are_seeded_and_keep_the_type(video_model, clip):
    sample = video_model.sample(40, seed=1)
    assert sample.shape == (40, *clip.shape[1:]) and sample.dtype == clip.dtype
    assert_array_equal(sample, video_model.sample_with_latents(40, seed=1).frames)
    assert (sample != video_model.sample(40, seed=2)).any()
    assert len(video_model.sample(5, from_=clip[:20])) == 5
    assert framefold.sample(clip, 30, loop=True).shape[1:] == clip.shape[1:]


def test_the_settings_give_the_same_model_again(model, series):
    assert framefold.fit(series, **model.settings).log_evidence(series) == model.log_evidence(series)
    tuned = framefold.fit(series, dim=np.int64(2), kernel="gaussian", dynamics="linear", lambda_=np.float32(0.5))
    assert tuned.settings["lambda_"] == 0.5


@pytest.mark.parametrize("name", ["model", "video_model"])
def test_pickles_and_files_hold_the_whole_model(name, request, tmp_path):
    model = request.getfixturevalue(name)
    model.save(tmp_path / "model.ffm")
    for twin in (
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
        framefold.load(tmp_path / "model.ffm"),
    ):
        assert_array_equal(twin.sample(20), model.sample(20))
        assert str(twin) == str(model)


def test_a_model_shares_no_memory_with_inputs_or_results(clip):
    frames = clip.copy()
    model = framefold.fit(frames)
    before = model.sample(20).copy()
    frames[:] = 0
    model.sample(20)[:] = 0
    model.sample(1)[:] = 0
    assert_array_equal(model.sample(20), before)
    for result in model.smooth(frames).mean, model.filter(frames).mean:
        assert result.flags.writeable and not np.shares_memory(result, frames)


def test_numpy_copies_neither_the_input_nor_the_result(video_model, clip):
    long = np.tile(clip, (4, 1, 1, 1))
    tracemalloc.start()
    video_model.smooth(long)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < long.nbytes / 4


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, unaligned, np.ndarray.tolist, np.ma.array]
    + [lambda array, code=code: array.astype(code) for code in (">f8", "i2", "i8", "f2")]
    + [lambda array: np.repeat(array, 2, axis=0)[::2]],
)
def test_any_layout_of_the_same_numbers_scores_alike(model, form):
    whole_numbers = np.round(circling(20) * 3)
    assert model.log_evidence(form(whole_numbers)) == model.log_evidence(whole_numbers)


def test_masked_values_are_missing(model, series):
    hidden = series > 0.9
    assert model.score(np.ma.array(series, mask=hidden)) == model.score(np.where(hidden, np.nan, series))


def test_one_channel_and_several_sequences(series):
    assert framefold.fit(series[:, 0]).smooth(series[:50, 0]).mean.shape == (50,)
    assert framefold.fit(series.tolist(), **QUICK).info()["sequences"] == 1
    assert framefold.fit(iter(np.split(series, 3)), **QUICK).info()["sequences"] == 3


def test_a_classifier_labels_unseen_sequences(examples, tmp_path):
    fitted = framefold.Classifier.fit(*examples)
    fitted.save(tmp_path / "paces.ffm")
    unseen = [circling(50, 20, 0.45), circling(50, 21, 0.15)]
    rankings = fitted.classify_all(unseen)
    assert [ranking.label for ranking in rankings] == ["fast", "slow"] == fitted.labels
    assert sum(rankings[0].posterior.values()) == pytest.approx(1)
    for twin in pickle.loads(pickle.dumps(fitted)), framefold.Classifier.load(tmp_path / "paces.ffm"):
        assert twin.classify(unseen[0]) == rankings[0]
    assert framefold.Classifier.from_models(fitted.models).classify(unseen[1]).label == "slow"


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda m, x: framefold.fit("absent.csv"), FileNotFoundError, "absent.csv"),
        (lambda m, x: framefold.load("absent.ffm"), FileNotFoundError, "absent.ffm"),
        (lambda m, x: framefold.load(__file__), ValueError, "model"),
        (lambda m, x: framefold.fit(x[:1]), ValueError, "1 frame"),
        (lambda m, x: framefold.fit(x[:0]), ValueError, "0 frames"),
        (lambda m, x: framefold.fit([]), ValueError, "no sequence"),
        (lambda m, x: framefold.fit([x, x[:, :2]]), ValueError, "sequence 1 has 2 channels"),
        (lambda m, x: framefold.fit(x, dimm=2), TypeError, "dimm"),
        (lambda m, x: framefold.fit(x, dim="two"), TypeError, "dim"),
        (lambda m, x: framefold.fit(x, dim=-1), ValueError, "dim"),
        (lambda m, x: framefold.fit(x, dim=1000), ValueError, "limit"),
        (lambda m, x: framefold.fit(x, kernel="cubic"), ValueError, "gaussian"),
        (lambda m, x: framefold.fit(x, noise=np.nan), ValueError, "finite"),
        (lambda m, x: framefold.fit(x.astype(complex)), TypeError, "real numbers"),
        (lambda m, x: framefold.fit(None), TypeError, "real numbers"),
        (lambda m, x: framefold.fit(3.0), ValueError, "time axis"),
        (lambda m, x: framefold.fit(np.zeros((9, 2, 2, 2, 2))), ValueError, "arrays are"),
        (lambda m, x: m.smooth(x[:, :2]), ValueError, "2 channels but the model has 3"),
        (lambda m, x: m.score(np.where(x > 0.5, np.inf, x)), ValueError, "infinite"),
        (lambda m, x: m.sample(-1), ValueError, "frames"),
        (lambda m, x: m.sample(2.5), TypeError, "integer"),
        (lambda m, x: m.sample(10**12), ValueError, "limit"),
        (lambda m, x: m.decode(np.zeros((4, 60))), ValueError, "60 columns"),
        (lambda m, x: framefold.set_threads(0), ValueError, "threads"),
        (lambda m, x: framefold.scenes.cube(10**9, size=10**4), ValueError, "limit"),
        (lambda m, x: framefold.Classifier.fit([x, x], ["a"]), ValueError, "2 sequences but 1 labels"),
    ],
)
def test_bad_input_raises_pythons_own_exceptions(model, series, call, kind, words):
    with pytest.raises(kind, match=words):
        call(model, series)
