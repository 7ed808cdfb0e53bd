"""Is p(Y) a true density, and does it classify and find anomalies?"""

import csv
import shutil
from pathlib import Path

import numpy as np
import scenes
from harness import Bench
from sklearn.metrics import f1_score, roc_auc_score

Labelled = list[tuple[str, np.ndarray]]


def log_evidence(bench: Bench, model: Path, sequence: np.ndarray) -> float:
    return bench.records("score", bench.save("in", sequence), "--model", model)[0]["log_evidence"]


def next_value_mass(bench: Bench) -> float:
    """Integrates p(next value | past) over a grid, for a one-channel oscillator seen through a curve."""
    rng = bench.rng("oscillator")
    series = np.exp(np.sin(np.cumsum(0.3 + 0.05 * rng.standard_normal(2100)))) + 0.05 * rng.standard_normal(2100)
    model, grid, masses = bench.fit([series[:2000]]), np.arange(-1, 4, 0.02), []
    for end in range(2040, 2060, 4):
        past = series[2000:end]
        inputs = [bench.save(f"grid/{i}", np.r_[past, value]) for i, value in enumerate(grid)]
        scores = np.array([record["log_evidence"] for record in bench.records("score", *inputs, "--model", model)])
        masses.append(0.02 * np.exp(scores - log_evidence(bench, model, past)).sum())
    return max(masses, key=lambda mass: abs(mass - 1))


def density(bench: Bench) -> None:
    """On a linear-Gaussian system the true evidence is known, and no density beats it on average."""
    rng = bench.rng("linear")
    transition = 0.97 * np.array([[np.cos(0.2), -np.sin(0.2)], [np.sin(0.2), np.cos(0.2)]])
    emission, process, noise = 10 * rng.standard_normal((6, 2)), 0.06, 4.0
    state, data = rng.standard_normal(2), []
    for _ in range(5000):
        state = transition @ state + np.sqrt(process) * rng.standard_normal(2)
        data.append(emission @ state + np.sqrt(noise) * rng.standard_normal(6))
    train, test = np.array(data[:3000]) + 100, np.array(data[3000:])
    mean, covariance, exact = np.zeros(2), np.eye(2), 0.0
    for frame in test:
        innovation, surprise = emission @ covariance @ emission.T + noise * np.eye(6), frame - emission @ mean
        exact -= 0.5 * (surprise @ np.linalg.solve(innovation, surprise) + np.linalg.slogdet(2 * np.pi * innovation)[1])
        gain = covariance @ emission.T @ np.linalg.inv(innovation)
        mean = transition @ (mean + gain @ surprise)
        covariance = transition @ (covariance - gain @ innovation @ gain.T) @ transition.T + process * np.eye(2)
    ours = log_evidence(bench, bench.fit([train]), test + 100)
    bench.figure("linear system: nats per frame below the truth", (exact - ours) / len(test), -0.02, 0.25)
    bench.figure("nonlinear system: probability of all next values", next_value_mass(bench), 0.85, 1.1)

    for name in bench.cases("mocap"):
        walks = np.load(bench.data / name)
        model, walk = bench.fit(list(walks["train"])), walks["test"][0]
        scores = [log_evidence(bench, model, order) for order in (walk, walk[::-1], rng.permutation(walk))]
        bench.holds(f"{name}: forward > reversed > shuffled", scores[0] > scores[1] > scores[2], str(np.round(scores)))


def read_ts(path: Path) -> Labelled:
    rows = [line.split(":") for line in path.read_text().splitlines() if line.strip() and line[0] not in "#@%"]
    return [(row[-1].strip(), np.array([channel.split(",") for channel in row[:-1]], float).T) for row in rows]


def correct(bench: Bench, train: Labelled, test: Labelled) -> int:
    shutil.rmtree(bench.scratch / "classes", ignore_errors=True)
    for i, (label, sequence) in enumerate(train):
        bench.save(f"classes/{label}/{i}", sequence)
    test = [test[i] for i in bench.rng("order").permutation(len(test))]
    inputs = [bench.save(f"test/{i}", sequence) for i, (_, sequence) in enumerate(test)]
    answers = bench.records("classify", *inputs, "--train", bench.scratch / "classes")
    return sum(answer["label"] == label for answer, (label, _) in zip(answers, test, strict=True))


def classify(bench: Bench) -> None:
    for name, case in bench.cases("uea").items():
        train, test = (read_ts(bench.data / f"{name}_{part}.ts") for part in ("TRAIN", "TEST"))
        bench.figure(
            f"{name} accuracy", correct(bench, train, test) / len(test), low=case["accuracy"], beside=case["beside"]
        )
    for name in bench.cases("actions"):
        clips = []
        for key, frames in np.load(bench.data / name).items():
            person, action = key.split("_")
            clips.append((person, action if action.startswith("wave") else action.rstrip("12"), frames))
        hits = sum(
            correct(bench, [(a, f) for p, a, f in clips if p != person], [(a, f) for p, a, f in clips if p == person])
            for person in sorted({p for p, _, _ in clips})
        )
        bench.figure(
            f"{name} right of {len(clips)}, each person left out",
            hits,
            low=90,
            beside="linear dynamic texture 77, nearest frame 87",
        )


def alarms(bench: Bench, normal: np.ndarray, watched: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    out = bench.scratch / "alarms.csv"
    bench.run("detect", bench.save("in", watched), "--model", bench.fit([normal]), "-o", out)
    rows = list(csv.DictReader(out.read_text().splitlines()))
    return np.array([float(row["score"]) for row in rows]), np.array([row["alarm"] == "1" for row in rows])


def detect(bench: Bench) -> None:
    for name, case in bench.cases("intrusions").items():
        frames, first = scenes.clip(bench.data / name), case["train"]
        _, alarm = alarms(bench, frames[:first], frames[first:])
        bench.figure(f"{name}: alarms before the hand", alarm[: case["calm_until"] - first].sum(), high=1)
        bench.figure(f"{name}: share of the hand's frames flagged", alarm[case["hand_from"] - first :].mean(), low=0.8)
    for name in bench.cases("pasted"):
        frames = scenes.clip(bench.data / name)
        first, rng = 2 * len(frames) // 3, bench.rng(name)
        watched, truth = frames[first:].copy(), np.zeros(len(frames) - first, bool)
        top, left = rng.integers(10, 70), rng.integers(10, 70)
        for t in range(30, 50):
            watched[t, top : top + 8, left + t - 30 : left + t - 22] ^= 128
            truth[t] = True
        bench.figure(
            f"{name}: AUC for a pasted 8x8 object",
            roc_auc_score(truth, alarms(bench, frames[:first], watched)[0]),
            low=0.97,
        )
    if runs := sorted(bench.data.glob("skab/*/*.csv")):
        tables = [np.genfromtxt(run, delimiter=";", skip_header=1, usecols=range(1, 10)) for run in runs]
        truth = np.concatenate([table[400:, 8] > 0 for table in tables])
        alarm = np.concatenate([alarms(bench, table[:400, :8], table[400:, :8])[1] for table in tables])
        bench.figure("SKAB F1", f1_score(truth, alarm), low=0.79, beside="best published 0.78; always alarming 0.70")
        bench.figure("SKAB false alarm rate", alarm[~truth].mean(), high=0.3, beside="Conv-AE 0.14, MSET 0.40")
