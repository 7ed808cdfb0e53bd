"""Reading and writing files, with the command line's options."""

from os import PathLike
from typing import Any

from . import _native
from ._convert import Path, to_json
from ._inputs import Frames, Sequence, one, only


def _read(path: Path, labelled: bool, options: dict[str, Any]) -> list[tuple[str | None, Sequence]]:
    mask, fill, speed = options.pop("mask", None), options.pop("fill", False), options.pop("speed", None)
    if fill and speed is not None:
        raise ValueError("give fill or speed, and not both")
    for name, value in options.items():
        listed = hasattr(value, "__iter__") and not isinstance(value, str)
        if value is not None and name in ("size", "crop", "start", "end"):
            options[name] = "x".join(map(str, value)) if listed else str(value)
        elif value is not None and name in ("columns", "exclude", "missing"):
            options[name] = [str(item) for item in value] if listed else str(value).split(",")
    marks = mask if mask is None or isinstance(mask, str | PathLike) else one(mask, name="the mask").native
    found = _native.read([path], to_json(options), labelled=labelled, mask=marks)
    if speed is not None:
        found = [(label, native.at_speed(speed)) for label, native in found]
    return [(label, Sequence(native.on_grid() if fill else native)) for label, native in found]


def read(path: Path, **options: Any) -> Sequence:
    """Read a video, a folder of images, an array or a table.

    A model that is fitted to the result remembers ``size``, ``crop``, ``gray``, ``columns``,
    ``exclude`` and ``missing``, and applies them to later input.

    Args:
        size: ``"160x120"``, ``(160, 120)``, or a width.
        crop: ``"WxH+LEFT+TOP"``, or those four numbers.
        gray: Turn colour into grey.
        start, end: Frame numbers, or times such as ``"4.8s"`` and ``"1:30"``.
        fps: Frames a second, in place of what the file says.
        columns, exclude: Lists of names, numbers from 0, or ranges such as ``"2-5"``.
        missing: Numbers or words that stand for a missing value.
        mask: A picture whose white pixels are missing, or one for each frame: a path or an array.
        fill: Add a row of NaN at each step that the time stamps skip.
        speed: Play a video at this many times its speed, making new frames along the motion.
        separator, decimal: A table's marks, if they are not to be found from the text.
    """
    sequence: Sequence = only(read_all(path, **options), path)
    return sequence


def read_all(path: Path, **options: Any) -> list[Sequence]:
    """Read every sequence in a file. It takes the options of ``read``, and two more.

    Args:
        sequences: The first axis of an array lists sequences.
        sequence_column: The column of a table that names the sequence of each row.
    """
    return [sequence for _, sequence in _read(path, False, options)]


def read_labelled(path: Path, **options: Any) -> tuple[list[Sequence], list[str]]:
    """Read the sequences and the labels in a folder with a folder for each label, or in a ``.ts`` file."""
    found = _read(path, True, options)
    labels = [label for label, _ in found if label is not None]
    if len(labels) < len(found):
        raise ValueError(f"{path} has no labels; put each example in a folder named for its label")
    return [sequence for _, sequence in found], labels


def write(
    path: Path, frames: Frames, *, like: Frames | None = None, fps: float | None = None, quality: int | None = None
) -> None:
    """Write frames in the format that the extension names. The file appears whole or not at all.

    Of a DataFrame it writes the channels alone; ``DataFrame.to_csv`` keeps the index and other columns.

    Args:
        like: The input that the frames were computed from. The file gets its frame rate, pixel depth
            and channel names and, if the lengths agree, its sound, time stamps and other columns.
        fps: Frames a second.
        quality: That of a lossy video, from 0 to 100.
    """
    model = None if like is None else one(like, name="`like`").native
    _native.write(path, one(frames).native, model, fps, quality)
