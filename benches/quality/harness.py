"""Calls the command and records each figure against its floor."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np


class ProductFailed(Exception):
    pass


@dataclass
class Bench:
    binary: Path
    data: Path
    scratch: Path
    seed: int
    short: list[str] = field(default_factory=list)

    def cases(self, key: str) -> Any:
        return json.loads((self.data / "cases.json").read_text())[key]

    def rng(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, *name.encode()])

    def save(self, name: str, array: np.ndarray) -> Path:
        path = self.scratch / f"{name}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, array)
        return path

    def attempt(self, *args: object, timeout: float = 900) -> subprocess.CompletedProcess[str]:
        command = [str(self.binary), *map(str, args)]
        return subprocess.run(command, capture_output=True, text=True, timeout=timeout, stdin=subprocess.DEVNULL)

    def run(self, *args: object) -> str:
        done = self.attempt(*args)
        if done.returncode:
            raise ProductFailed(f"{args[0]} exited {done.returncode}: {done.stderr.strip()[-300:]}")
        return done.stdout

    def array(self, *args: object) -> np.ndarray:
        out = self.scratch / "out.npy"
        out.unlink(missing_ok=True)
        self.run(*args, "-o", out)
        return np.load(out).astype(np.float64)

    def records(self, *args: object) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.run(*args, "--json").splitlines()]

    def fit(self, sequences: list[np.ndarray], *options: object) -> Path:
        model = self.scratch / "model.ffm"
        inputs = [self.save(f"train{i}", sequence) for i, sequence in enumerate(sequences)]
        self.run("fit", *inputs, *options, "-o", model)
        return model

    @contextmanager
    def case(self, name: str) -> Iterator[None]:
        """A refusal or a time-out fails this case, and the group goes on."""
        try:
            yield
        except (ProductFailed, subprocess.TimeoutExpired) as failure:
            self.holds(f"{name} ran to its end", False, str(failure)[-160:].replace("\n", " "))

    def figure(self, name: str, value: Any, low: float = -np.inf, high: float = np.inf, beside: str = "") -> None:
        bar = f">= {low:g}" if high == np.inf else f"<= {high:g}" if low == -np.inf else f"{low:g}..{high:g}"
        self.holds(f"{name} {value:.4g} ({bar})", bool(low <= value <= high), beside)

    def holds(self, name: str, condition: bool, beside: str = "") -> None:
        print(f"{'ok   ' if condition else 'SHORT'} {name}" + (f"  | {beside}" if beside else ""), flush=True)
        if not condition:
            self.short.append(name)
