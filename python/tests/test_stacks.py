"""TIFF stacks, written and read back by tifffile."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import framefold

STACKS = {
    "plain": ((6, 5, 7), {"metadata": None}),
    "three frames": ((3, 5, 7), {"photometric": "rgb", "planarconfig": "separate"}),
    "white is zero": ((6, 5, 7), {"photometric": "miniswhite"}),
    "palette": ((6, 5, 7), {"colormap": np.zeros((3, 65536), np.uint16)}),
    "truncated": ((6, 5, 7), {"truncate": True, "byteorder": ">"}),
    "big": ((6, 2, 5, 7), {"bigtiff": True, "compression": "zlib"}),
    "tiled": ((6, 20, 40), {"tile": (16, 16)}),
    "alpha": ((6, 5, 7, 4), {"photometric": "rgb"}),
    "five samples": ((6, 5, 7, 5), {"photometric": "minisblack", "planarconfig": "contig"}),
    "hyperstack": ((6, 2, 4, 5, 7), {"imagej": True, "metadata": {"axes": "TZCYX", "spacing": 0.5}}),
    "ome": ((6, 4, 2, 5, 7), {"ome": True, "metadata": {"axes": "TCZYX", "Channel": {"Name": list("a<é&")}}}),
}


@pytest.mark.parametrize("kind", STACKS)
def test_a_stack_reads_and_returns_as_tifffile_has_it(kind, tmp_path):
    shape, options = STACKS[kind]
    stack = np.random.default_rng(0).integers(0, 60000, shape, dtype=np.uint16)
    tifffile.imwrite(tmp_path / "in.tif", stack, resolution=(2, 4), **options)
    read = framefold.read(tmp_path / "in.tif")
    pages_are_channels = len(shape) > 3 and shape[-2:] == (5, 7)
    expected = np.moveaxis(stack.reshape(6, -1, 5, 7), 1, -1) if pages_are_channels else stack
    assert_array_equal(read.values, expected)
    framefold.write(tmp_path / "out.tif", read)
    with tifffile.TiffFile(tmp_path / "in.tif") as before, tifffile.TiffFile(tmp_path / "out.tif") as after:
        assert_array_equal(after.asarray(), stack)
        assert after.pages[0].resolution == (2, 4) and after.imagej_metadata == before.imagej_metadata
        if before.is_ome:
            channels = tifffile.xml2dict(after.ome_metadata)["OME"]["Image"]["Pixels"]["Channel"]
            assert after.series[0].axes == "TCZYX" and [channel["Name"] for channel in channels] == list("a<é&")


def test_planar_colour_and_single_bits_are_read(tmp_path):
    planes = np.random.default_rng(0).integers(0, 255, (6, 3, 5, 7), dtype=np.uint8)
    tifffile.imwrite(tmp_path / "planar.tif", planes, photometric="rgb", planarconfig="separate")
    assert_array_equal(framefold.read(tmp_path / "planar.tif").values, np.moveaxis(planes, 1, -1))
    tifffile.imwrite(tmp_path / "bits.tif", planes[:, 0] > 99)
    assert_array_equal(framefold.read(tmp_path / "bits.tif").values, planes[:, 0] > 99)
