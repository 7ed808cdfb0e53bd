"""DataFrames and Series, in and out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal, assert_index_equal

import framefold


@pytest.fixture(scope="module")
def table(series):
    index = pd.date_range("2024-01-01", periods=len(series), freq="h", name="when")
    return pd.DataFrame(series, index, ["x", "y", "z"])


@pytest.fixture(scope="module")
def named(table):
    return framefold.fit(table)


def test_results_have_the_index_and_columns_of_the_input(named, model, table, series):
    smoothed = named.smooth(table, std=True)
    assert_frame_equal(smoothed.mean, pd.DataFrame(model.smooth(series).mean, table.index, table.columns))
    found = named.detect(table)
    for result in smoothed.std, smoothed.latents, named.embed(table), found.scores, found.heat:
        assert_index_equal(result.index, table.index)
    assert named.channels == ["x", "y", "z"] and smoothed.latents.columns[0] == "z1"


def test_columns_are_matched_by_name_and_others_come_back(named, table):
    mixed = table.assign(note="kept", other=7)[["z", "note", "x", "other", "y"]]
    before = mixed.copy()
    expected = named.smooth(table).mean.assign(note="kept", other=7)[mixed.columns]
    assert_frame_equal(named.smooth(mixed).mean, expected)
    assert_frame_equal(mixed, before)
    with pytest.raises(ValueError, match='no column "y"'):
        named.smooth(table.rename(columns={"y": "w"}))


def test_listed_tables_are_matched_by_name(table):
    first, second = table[:150], table[150:]
    shuffled = framefold.embed([first, second[["z", "x", "y"]]], dim=2).latents[1]
    assert_frame_equal(shuffled, framefold.embed([first, second], dim=2).latents[1])


@pytest.mark.parametrize("clock", ["index", "period", "zone", "column", "number"])
def test_a_gap_in_time_is_missing_steps(named, table, series, clock):
    timed = {
        "index": lambda: table,
        "period": lambda: table.to_period(),
        "zone": lambda: table.tz_localize("UTC"),
        "column": lambda: table.reset_index(),
        "number": lambda: table.reset_index(drop=True).assign(Time=np.arange(300) / 50),
    }[clock]()
    kept, holed = np.r_[:100, 107:300], series.copy()
    holed[100:107] = np.nan
    stamped = named.smooth(timed.iloc[kept]).mean[["x", "y", "z"]]
    np.testing.assert_allclose(stamped, named.smooth(holed).mean[kept], atol=1e-9)
    with pytest.raises(ValueError, match="backwards"):
        named.smooth(timed[::-1])


@pytest.mark.parametrize("form", [lambda t: t, lambda t: t.to_period(), lambda t: t.reset_index(drop=True)])
def test_a_forecast_continues_the_index(named, table, form):
    whole = form(table)
    assert_index_equal(named.forecast(whole[:100], 5).mean.index, whole.index[100:105])


def test_business_days_follow_one_another(named, table):
    assert named.score(table.set_axis(pd.bdate_range("2024", periods=len(table)))) == named.score(table)


def test_the_report_and_the_notebook_card_show_names_as_text(table, tmp_path):
    model = framefold.fit(table.rename(columns={"x": "<u>knee</u>"}))
    model.report(tmp_path / "report.html")
    page, card = (tmp_path / "report.html").read_text(encoding="utf-8"), model._repr_html_()
    assert "knee" in page and "300 frames" in card and "<u>" not in page + card


def test_a_series_comes_back_as_a_series(table):
    smoothed = framefold.smooth(table["x"]).mean
    assert smoothed.name == "x" and (smoothed - table["x"]).abs().max() < 0.1


def test_nullable_columns_have_missing_values(named, table):
    holed = table.mask(table > 0.95)
    assert named.score(holed.astype("Float64")) == named.score(holed)


def test_a_column_of_text_is_left_out_aloud(table, caplog):
    caplog.set_level("INFO")
    assert framefold.embed(table.assign(note="a"), dim=2).latents.shape == (300, 2)
    assert 'left out column "note"' in caplog.text
    with pytest.raises(ValueError, match="no column of numbers"):
        framefold.fit(table.astype(str) + "?")


def clocks(rows):
    days = pd.date_range("2024-01-01", periods=rows)
    return {
        "Time (s)": np.arange(rows) / 50,
        "t": np.arange(rows) * 2.0,
        "frame": np.arange(rows),
        "arrow": pd.array(days, "timestamp[us][pyarrow]"),
        "arrow date": pd.array(days.date, "date32[pyarrow]"),
        "date": days.date,
        "text": days.strftime("%d.%m.%Y"),
        "month": pd.date_range("1990", periods=rows, freq="ME").to_numpy(),
        "zoned": pd.date_range("2024-03-19", periods=rows, freq="h", tz="Europe/Berlin")._with_freq(None),
        "elapsed": pd.to_timedelta(np.arange(rows), "s"),
    }


@pytest.mark.parametrize("as_index", [False, True])
@pytest.mark.parametrize("clock", clocks(1))
def test_a_dataframe_reads_as_its_file_does(named, table, tmp_path, clock, as_index):
    whole = table.reset_index(drop=True)
    whole.insert(0, clock, clocks(300)[clock])
    timed = whole.iloc[np.r_[:100, 107:290]].reset_index(drop=True)
    timed = timed.set_index(clock) if as_index else timed
    holed = table[:290].to_numpy(copy=True)
    holed[100:107] = np.nan
    assert named.score(timed) == pytest.approx(named.score(holed))
    assert framefold.fit(timed).channels == ["x", "y", "z"]
    if clock != "elapsed":
        timed.to_csv(tmp_path / "a.csv", index=as_index)
        assert named.score(tmp_path / "a.csv") == pytest.approx(named.score(timed))
    ahead = named.forecast(timed, 10).mean
    later = pd.Series(ahead.index if as_index else ahead[clock].array, name=clock)
    pd.testing.assert_series_equal(later, whole[clock][290:].reset_index(drop=True))


def test_likelihoods_are_confidences_and_come_back(series, tmp_path):
    labels = [["net"], ["nose"], ["x", "y", "likelihood"]]
    columns = pd.MultiIndex.from_product(labels, names=["scorer", "bodyparts", "coords"])
    pose = pd.DataFrame(np.c_[series[:, :2], np.ones(300)], columns=columns)
    pose.iloc[50:55] = [9, 9, 0.01]
    pose.to_csv(tmp_path / "pose.csv")
    smoothed = framefold.smooth(pose).mean
    assert_index_equal(smoothed.columns, columns)
    assert_array_equal(smoothed.iloc[:, 2], pose.iloc[:, 2])
    np.testing.assert_allclose(smoothed.iloc[:, :2], framefold.smooth(tmp_path / "pose.csv").mean, atol=1e-6)
    assert np.abs(smoothed.iloc[:, :2] - series[:, :2]).max().max() < 0.2


def test_known_inputs_drive_a_forecast_and_come_back_untouched():
    rng = np.random.default_rng(0)
    valve = rng.standard_normal(400)
    table = pd.DataFrame({"flow": np.convolve(valve, [1, 0.5])[:400] + 0.02 * rng.standard_normal(400), "valve": valve})
    model = framefold.fit(table[:300], inputs=["valve"])
    mean = model.forecast(table[:300], future=table[["valve"]][300:]).mean
    assert np.array_equal(mean["valve"], valve[300:])
    assert np.abs(mean["flow"].to_numpy() - table["flow"][300:]).max() < 0.15
