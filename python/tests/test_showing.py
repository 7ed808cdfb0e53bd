"""The verdict, the parts of a series, progress bars, and the figures of results."""

import io
import os
import pickle
import subprocess
import sys
from pathlib import Path

import jobs
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

import framefold

matplotlib.use("agg")

# Each call is longer than the last, so one outlasts the bar's delay on any machine.
LONG_CALL = """
import time, numpy, framefold
series = framefold.scenes.roll(200).frames
model = framefold.fit(series, dynamics="linear", kernel="linear")
spent = 0
while spent < 0.8:
    series = numpy.tile(series, (2, 1))
    start = time.monotonic()
    model.log_evidence(series)
    spent = time.monotonic() - start
"""


@pytest.fixture(autouse=True)
def no_figures_left():
    yield
    pyplot.close("all")


def lines(chart):
    chart.figure.savefig(io.BytesIO())
    return {line.get_label(): line for line in chart.lines}


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_bar_and_a_pipe_does_not():
    import termios

    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    with subprocess.Popen([sys.executable, "-c", LONG_CALL], stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError):
            while True:
                shown += os.read(ours, 4096)
    assert process.returncode == 0 and b"scoring" in shown and b"%|" in shown
    assert subprocess.run([sys.executable, "-c", LONG_CALL], capture_output=True, check=True).stderr == b""


def test_a_notebook_gets_a_bar_unless_it_is_turned_off():
    from jupyter_client.manager import run_kernel

    def shown(code):
        messages = []
        reply = kernel.execute_interactive(code, output_hook=messages.append, timeout=120)
        assert reply["content"]["status"] == "ok"
        return "".join(str(message["content"]) for message in messages if message["msg_type"] != "execute_input")

    with run_kernel() as kernel:
        text = shown(LONG_CALL)
        assert "scoring" in text and "Warning" not in text
        assert "scoring" not in shown("framefold.set_progress(False); model.log_evidence(series)")


def test_an_estimate_shows_its_input_and_band_under_the_tables_names_and_times(series):
    table = pd.DataFrame(series, pd.date_range("2024-01-01", periods=len(series), freq="h"), ["$a^$", "b", "c"])
    table.insert(1, "note", "words")
    table.iloc[50:60, 2] = np.nan
    clean = framefold.smooth(table, std=True)
    [chart] = pickle.loads(pickle.dumps(clean)).plot("b").axes
    drawn = lines(chart)
    assert_array_equal(drawn["input"].get_ydata(), table["b"])
    assert_array_equal(drawn["estimate"].get_ydata(), clean.mean["b"])
    assert_array_equal(drawn["estimate"].get_xdata(), table.index)
    top = chart.collections[0].get_paths()[0].vertices[:, 1].max()
    assert_allclose(top, (clean.mean["b"] + 1.645 * clean.std["b"]).max(), rtol=1e-3)
    assert len(lines(clean.plot().axes[0])) == 2
    with pytest.raises(ValueError, match="no channel 'note'"):
        clean.plot("note")


def test_a_forecast_goes_on_from_its_past(model, series):
    forecast = model.forecast(series, 10, paths=2)
    drawn = lines(forecast.plot([2]).axes[0])
    assert drawn["past"].get_xdata()[-1] == 299 and drawn["forecast"].get_xdata()[0] == 300 and len(drawn) == 4
    assert_array_equal(drawn["forecast"].get_ydata(), forecast.mean[:, 2])
    table = pd.DataFrame(series).assign(time=0.5 * np.arange(300))
    drawn = lines(model.forecast(table.rename(columns=str), 10).plot().axes[0])
    assert drawn["past"].get_xdata()[-1] == 149.5 and drawn["forecast"].get_xdata()[0] == 150


def test_alarms_latents_samples_and_videos_are_drawn(model, series, video_model, clip):
    faulty = series.copy()
    faulty[200] += 5
    assert 200 in lines(model.detect(faulty).plot().axes[0])["alarm"].get_xdata()
    embedding = framefold.embed(series, dim=2)
    assert_array_equal(embedding.plot().axes[0].collections[0].get_offsets(), embedding.latents)
    sample = model.sample_with_latents(40)
    assert_array_equal(lines(sample.plot().axes[1])["sample"].get_ydata(), sample.frames[:, 1])
    cells = video_model.smooth(clip).plot().axes
    assert len(cells) == 12
    assert_allclose(255 * cells[5].images[0].get_array(), clip[-1], atol=1e-3)
    assert video_model.forecast(clip, 3).plot().axes[6].get_ylabel() == "forecast"


def test_a_model_gives_its_verdict(model):
    assert model.verdict["finding"] == "learned" and model.verdict["relative_error"] < 0.5
    noise = framefold.fit(np.random.default_rng(0).normal(size=(300, 2)))
    assert noise.verdict["finding"] == "nothing" and "learned nothing" in str(noise).splitlines()[0]


def test_a_table_comes_apart_in_its_own_form_and_time():
    week = np.tile([0, 1, 2, 1, 0, -6, 2.0], 40)
    days = pd.date_range("2024-01-01", periods=280, freq="D")
    sales = pd.Series(50 + week + np.random.default_rng(0).normal(0, 0.3, 280), days, name="sales")
    model = framefold.fit(sales, dynamics="chains")
    assert (model.parameters["step"], model.parameters["time_unit"]) == (86400, "seconds")
    for parts in model.decompose(sales), framefold.decompose(sales):
        assert_allclose(parts.seasons[7], week, atol=0.3)
        pd.testing.assert_series_equal(parts.level + parts.seasons[7] + parts.remainder, sales)
    assert_array_equal(parts.plot().axes[1].lines[0].get_ydata(), parts.seasons[7])


def test_the_pictures_of_the_manual_are_drawn(tmp_path):
    jobs.draw(tmp_path)
    manual = Path(__file__).parents[2] / "docs" / "tasks.md"
    assert [f"images/{path.name}" in manual.read_text("utf-8") for path in tmp_path.iterdir()] == [True] * 5


def test_without_matplotlib_the_error_names_the_extra(model, series, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"framefold\[plot\]"):
        model.smooth(series).plot()
