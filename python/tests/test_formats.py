"""Files that other programs write and read: motion capture, DeepLabCut's HDF5 and Parquet."""

import bvh
import ezc3d
import numpy as np
import pandas as pd
from conftest import circling
from numpy.testing import assert_allclose, assert_array_equal

import framefold


def test_ezc3d_reads_filled_markers_and_their_analog_data(tmp_path):
    truth = 500 + 100 * np.stack([circling(200), circling(200)[:, ::-1]]).transpose(2, 0, 1)
    given = ezc3d.c3d()
    given["parameters"]["POINT"]["RATE"]["value"] = [100]
    given["parameters"]["POINT"]["LABELS"]["value"] = ["heel", "toe"]
    given["parameters"]["ANALOG"]["RATE"]["value"] = [300]
    given["parameters"]["ANALOG"]["LABELS"]["value"] = ["force"]
    given["data"]["points"] = np.concatenate([truth, np.ones((1, 2, 200))])
    given["data"]["points"][:3, 1, 80:88] = np.nan
    given["data"]["analogs"] = np.arange(600.0).reshape(1, 1, -1)
    given.write(str(tmp_path / "gaps.c3d"))

    markers = framefold.read(tmp_path / "gaps.c3d")
    assert markers.channels[3] == "toe.x" and markers.fps == 100 and np.isnan(markers.values[80:88, 3:]).all()
    framefold.write(tmp_path / "filled.c3d", framefold.smooth(markers).mean, like=markers)
    filled = ezc3d.c3d(str(tmp_path / "filled.c3d"))
    assert_allclose(filled["data"]["points"][:3], truth, atol=6)
    assert_array_equal(filled["data"]["analogs"], given["data"]["analogs"])

    drawn = framefold.sample(markers, 70)
    framefold.write(tmp_path / "new.c3d", drawn, like=markers)
    new = ezc3d.c3d(str(tmp_path / "new.c3d"))
    assert_array_equal(new["data"]["points"][:3].T.reshape(70, 6), drawn)
    assert new["data"]["analogs"].size == 0


def test_a_bvh_parser_reads_a_walk_that_goes_on(tmp_path):
    skeleton = """HIERARCHY\nROOT Hips\n{\nOFFSET 0 0 0
        CHANNELS 6 Xposition Yposition Zposition Zrotation Xrotation Yrotation
        JOINT Leg\n{\nOFFSET 0 -9 0\nCHANNELS 3 Zrotation Xrotation Yrotation\nEnd Site\n{\nOFFSET 0 -9 0\n}\n}\n}
        MOTION\nFrames: 200\nFrame Time: 0.02"""
    swing = circling(200)
    rows = np.column_stack([swing[:, 0], 18 + swing[:, 1], np.arange(200), swing, 30 * swing])
    np.savetxt(tmp_path / "walk.bvh", rows, header=skeleton, comments="")
    walk = framefold.read(tmp_path / "walk.bvh")
    framefold.write(tmp_path / "more.bvh", framefold.sample(walk, 600), like=walk)
    more = bvh.Bvh((tmp_path / "more.bvh").read_text())
    assert (more.nframes, more.frame_time, more.get_joints_names()) == (600, 0.02, ["Hips", "Leg"])
    assert 500 < more.frame_joint_channel(599, "Hips", "Zposition") < 700


def test_a_deeplabcut_table_of_two_animals_comes_back_in_its_shape(tmp_path):
    levels = {"scorer": ["net"], "individuals": ["a", "b"], "bodyparts": ["nose"], "coords": ["x", "y", "likelihood"]}
    truth = 300 + 50 * np.column_stack([circling(300, 1), circling(300, 2)])
    truth[:, 2::3] = 0.99
    tracked = truth.copy()
    tracked[100:104, :3] = 5, 5, 0.01
    tracked[200:203, 3:] = np.nan
    columns = pd.MultiIndex.from_product(levels.values(), names=list(levels))
    pd.DataFrame(tracked, columns=columns).to_hdf(tmp_path / "poses.h5", key="df_with_missing", format="table")
    poses = pd.read_hdf(tmp_path / "poses.h5")
    clean = framefold.smooth(poses).mean
    assert clean.columns.equals(poses.columns) and clean.columns.names == list(levels)
    assert clean.index.equals(poses.index)
    assert_array_equal(clean.iloc[:, 2::3], poses.iloc[:, 2::3])
    assert_allclose(clean.iloc[:, [0, 1, 3, 4]], truth[:, [0, 1, 3, 4]], atol=4)
