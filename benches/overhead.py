"""Prints what Python adds to the library's time.

The library works on a thread of its own, so the processor time of the calling thread is what Python and
the binding add. Unlike the clock, neither figure changes when the machine is busy.
"""

import time
from collections.abc import Callable

import pandas as pd

import framefold


def measure(name: str, call: Callable[[], object]) -> None:
    call()
    calls, process, thread = 0, time.process_time(), time.thread_time()
    while time.process_time() - process < 0.5:
        call()
        calls += 1
    added = time.thread_time() - thread
    library = time.process_time() - process - added
    print(f"| {name} | {1e3 * library / calls:.3g} ms | {1e3 * added / calls:.2g} ms | {added / library:.1%} |")


def main() -> None:
    framefold.set_threads(1)
    clip, series = framefold.scenes.flag(300, size=64).frames, framefold.scenes.roll(2000).frames
    table = pd.DataFrame(series, pd.date_range("2024", periods=len(series), freq="s"), ["x", "y", "z"])
    video, sensors = framefold.fit(clip), framefold.fit(series)
    camera, tracker = video.tracker(), sensors.tracker()
    print("| Call | Library | Added | Share |\n| --- | --- | --- | --- |")
    measure("`fit`, 300 colour frames of 96x64", lambda: framefold.fit(clip))
    measure("`smooth` them", lambda: video.smooth(clip))
    measure("`sample` 300", lambda: video.sample(300))
    measure("`push` one", lambda: camera.push(clip[:1]))
    measure("`fit`, 2,000 rows of 3 channels", lambda: framefold.fit(series))
    measure("`log_evidence` of them", lambda: sensors.log_evidence(series))
    measure("`smooth` them as a DataFrame", lambda: sensors.smooth(table))
    measure("`push` one row", lambda: tracker.push(series[:1]))


if __name__ == "__main__":
    main()
