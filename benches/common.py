"""What the benchmark scripts share: cargo, the command and a clock."""

import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


def cargo(*arguments: str) -> str:
    return subprocess.run(["cargo", *arguments], cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


class Command:
    """A release build of the `framefold` command, which works in one folder."""

    def __init__(self, folder: Path) -> None:
        built = map(json.loads, cargo("build", "-q", "--release", "--message-format=json").splitlines())
        self.folder, self.binary = folder, next(message["executable"] for message in built if message.get("executable"))

    def __call__(self, *arguments: object) -> str:
        command = [self.binary, "--quiet", *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def timed(work: Callable[[], Any], patience: float = 1.5) -> tuple[float, Any]:
    """The least seconds of up to nine runs, or of as many as start within `patience` seconds, and the result."""
    first, seconds = time.perf_counter(), list[float]()
    while not seconds or (len(seconds) < 9 and time.perf_counter() - first < patience):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result
