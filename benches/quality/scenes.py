"""Sequences with known ground truth, and real clips as arrays."""

import subprocess
from pathlib import Path

import numpy as np

WIDTH, HEIGHT = 128, 96


def walk(
    rng: np.random.Generator, steps: int, low: list[float], high: list[float], speed: float | np.ndarray = 0.04
) -> np.ndarray:
    """A smooth random walk that reflects off the walls of a box."""
    position, velocity, path = rng.uniform(0.3, 0.7, len(low)), np.zeros(len(low)), []
    for _ in range(steps):
        velocity = 0.92 * velocity + 0.39 * speed * rng.standard_normal(len(low))
        position = position + velocity
        velocity[(position < 0) | (position > 1)] *= -1
        position = 1 - np.abs(1 - np.abs(position))
        path.append(position)
    return np.array(low) + np.array(path) * (np.array(high) - np.array(low))


def roll(rng: np.random.Generator, steps: int, speed: float | np.ndarray = 0.04) -> tuple[np.ndarray, np.ndarray]:
    """The paper's figure 1: states and their images on a rolled sheet."""
    states = walk(rng, steps, [-3, 0], [3, 6], speed)
    x, y = states.T
    return states, np.c_[x, y * np.cos(2 * y), y * np.sin(2 * y)]


def cube(rng: np.random.Generator, steps: int, size: int = 64) -> tuple[np.ndarray, np.ndarray]:
    """The paper's figure 2: (azimuth, elevation) and 8-bit frames of a shaded cube."""
    angles = walk(rng, steps, [-0.9, -0.2], [0.9, 1.4])
    grid = (np.arange(2 * size) + 0.5) / (2 * size) * 3.8 - 1.9
    u, v = np.meshgrid(grid, -grid)
    origins = np.stack([u.ravel(), v.ravel(), np.full(u.size, 5)]).astype(np.float32)
    albedo = np.array([[0.95, 0.55], [0.75, 0.4], [0.6, 0.85]])
    frames = np.empty((steps, size, size), np.uint8)
    for t, (azimuth, elevation) in enumerate(angles):
        ca, sa, ce, se = np.cos(azimuth), np.sin(azimuth), np.cos(elevation), np.sin(elevation)
        turn = np.array([[1, 0, 0], [0, ce, -se], [0, se, ce]], "f4") @ np.array(
            [[ca, 0, sa], [0, 1, 0], [-sa, 0, ca]], "f4"
        )
        start, ray = turn.T @ origins, -turn[2][:, None] + 1e-9
        enter, leave = (-np.sign(ray) - start) / ray, (np.sign(ray) - start) / ray
        shade = albedo[np.arange(3), (ray[:, 0] > 0).astype(int)] * (0.35 + 0.65 * np.abs(ray[:, 0]))
        image = (enter.max(0) < leave.min(0)) * shade[enter.argmax(0)]
        frames[t] = np.round(255 * image.reshape(size, 2, size, 2).mean((1, 3)))
    return angles, frames


def with_noise(rng: np.random.Generator, frames: np.ndarray, sigma: float) -> np.ndarray:
    return (frames + sigma * rng.standard_normal(frames.shape)).astype(np.float32)


def ffmpeg(*args: object, feed: bytes = b"") -> bytes:
    return subprocess.run(
        ["ffmpeg", "-v", "error", "-y", *map(str, args)], input=feed, capture_output=True, check=True
    ).stdout


def raw_input(frames: np.ndarray, pixel_format: str = "gray") -> list[object]:
    """ffmpeg options that read `frames` from standard input."""
    return [
        "-f",
        "rawvideo",
        "-pix_fmt",
        pixel_format,
        "-s",
        f"{frames.shape[2]}x{frames.shape[1]}",
        "-r",
        10,
        "-i",
        "-",
    ]


def filtered(frames: np.ndarray, graph: str) -> np.ndarray:
    raw = ffmpeg(*raw_input(frames), "-vf", graph, "-f", "rawvideo", "-pix_fmt", "gray", "-", feed=frames.tobytes())
    return np.frombuffer(raw, np.uint8).reshape(-1, *frames.shape[1:])


def clip(path: Path, limit: int = 600) -> np.ndarray:
    scale = f"scale={WIDTH}:{HEIGHT}:flags=area"
    raw = ffmpeg(
        "-i",
        path,
        "-vf",
        scale,
        "-fps_mode",
        "passthrough",
        "-frames:v",
        limit,
        "-f",
        "rawvideo",
        "-pix_fmt",
        "gray",
        "-",
    )
    return np.frombuffer(raw, np.uint8).reshape(-1, HEIGHT, WIDTH)


def flat(frames: np.ndarray) -> np.ndarray:
    return frames.reshape(len(frames), -1).astype(np.float32)


def psnr(estimate: np.ndarray, truth: np.ndarray) -> float:
    error = np.clip(estimate, 0, 255).reshape(truth.shape).astype(np.float64) - truth
    return float(10 * np.log10(255**2 / np.mean(error**2)))
