"""Paths, files, and the command that the package installs."""

import json
import logging
import shutil
import subprocess
import sys
import sysconfig

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import framefold


def command(*arguments, cwd=None):
    script = shutil.which("framefold", path=sysconfig.get_path("scripts"))
    return subprocess.run([script, *arguments], cwd=cwd, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize(("data", "fitted"), [("series", "model"), ("clip", "video_model")])
def test_one_fit_agrees_with_the_command_line(data, fitted, request, tmp_path):
    frames, model = request.getfixturevalue(data), request.getfixturevalue(fitted)
    np.save(tmp_path / "in.npy", frames)
    assert command("fit", "in.npy", "-o", "theirs.ffm", cwd=tmp_path).returncode == 0
    model.save(tmp_path / "ours.ffm")
    assert framefold.load(tmp_path / "theirs.ffm").info() == model.info()
    for name in "theirs.ffm", "ours.ffm":
        scored = json.loads(command("score", "in.npy", "-m", name, "--json", cwd=tmp_path).stdout)
        assert scored["log_evidence"] == model.log_evidence(frames)
    command("sample", "theirs.ffm", "-o", "out.npy", cwd=tmp_path)
    assert_array_equal(np.load(tmp_path / "out.npy"), model.sample())


def test_the_command_has_the_exit_codes_of_the_binary(tmp_path):
    assert command("--version").stdout.split() == ["framefold", framefold.__version__]
    failed = command("info", "absent.ffm", cwd=tmp_path)
    assert failed.returncode == 1 and "absent.ffm" in failed.stderr and "Traceback" not in failed.stderr
    assert command("fit").returncode == 2
    assert subprocess.run([sys.executable, "-m", "framefold", "fit"], capture_output=True).returncode == 2


def test_a_table_reads_alike_from_its_path_and_through_pandas(series, tmp_path, caplog):
    path = tmp_path / "walk.csv"
    pd.DataFrame(series, columns=list("xyz")).assign(time=np.arange(300) / 10).drop([40, 41]).to_csv(path, index=False)
    with caplog.at_level(logging.INFO, "framefold"):
        model = framefold.fit(path)
    assert "time" in caplog.text
    table = pd.read_csv(path)
    assert framefold.fit(table).score(table) == model.score(str(path))
    assert len(framefold.read(path, fill=True)) == 300
    framefold.write(tmp_path / "clean.csv", model.smooth(path).mean, like=path)
    assert pd.read_csv(tmp_path / "clean.csv")["time"].equals(table["time"])
    assert framefold.read(path, columns=["z", "x"]).channels == ["z", "x"]


def test_a_model_remembers_how_its_input_was_read(clip, tmp_path):
    framefold.write(tmp_path / "frames", clip)
    assert_array_equal(framefold.read(tmp_path / "frames"), clip)
    small = framefold.read(tmp_path / "frames", size=(9, 6), gray=True, end=60, fps=10)
    assert small.values.shape == (60, 6, 9) and small.fps == 10
    model = framefold.fit(small)
    assert model.score(tmp_path / "frames") == model.score(clip)


def test_what_is_read_cannot_be_written_to_but_its_copy_can(series, tmp_path):
    np.save(tmp_path / "in.npy", series)
    values = framefold.read(tmp_path / "in.npy").values
    assert_array_equal(values, series)
    with pytest.raises(ValueError):
        values[0] = 0
    with pytest.raises(ValueError):
        values.flags.writeable = True
    assert np.array(framefold.read(tmp_path / "in.npy")).flags.writeable


def test_masks_stacks_and_labels(clip, examples, tmp_path):
    np.save(tmp_path / "clip.npy", clip)
    mask = np.zeros((1, *clip.shape[1:3]), np.uint8)
    mask[0, 2, 3] = 255
    assert np.isnan(framefold.read(tmp_path / "clip.npy", mask=mask).values).sum() == 3 * len(clip)
    assert len(framefold.read_all(tmp_path / "clip.npy", sequences=True)) == len(clip)
    for at, (sequence, label) in enumerate(zip(*examples, strict=True)):
        (tmp_path / "train" / label).mkdir(parents=True, exist_ok=True)
        framefold.write(tmp_path / "train" / label / f"{at}.npy", sequence)
    sequences, labels = framefold.read_labelled(tmp_path / "train")
    assert framefold.Classifier.fit(sequences, labels).classify(examples[0][0]).label == examples[1][0]
    with pytest.raises(TypeError, match="colour"):
        framefold.read(tmp_path / "clip.npy", colour=True)


def test_a_clip_is_read_at_another_speed_as_the_command_converts_it(clip, tmp_path):
    np.save(tmp_path / "in.npy", clip[:6])
    assert command("convert", "in.npy", "--speed", "0.5", "-o", "slow.npy", cwd=tmp_path).returncode == 0
    slow = framefold.read(tmp_path / "in.npy", speed=0.5)
    assert len(slow) == 12
    assert_array_equal(slow.values, np.load(tmp_path / "slow.npy"))
    with pytest.raises(ValueError, match="past the limit"):
        framefold.read(tmp_path / "in.npy", speed=0)
