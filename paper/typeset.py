"""Sets the note, from the arrays that the example `recover_states` left in generated/."""

import json
from pathlib import Path

import numpy as np
import typst
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image
from sklearn.decomposition import KernelPCA
from sklearn.manifold import Isomap

Array = NDArray[np.float64]

HERE = Path(__file__).parent
GENERATED = HERE / "generated"
# The peers get the best of these, judged against the true states, which framefold never sees.
NEIGHBOURS = (5, 10, 20, 40, 80)
SHARPNESSES = (0.03, 0.1, 0.3, 1.0, 3.0)


def load(scene: str, part: str) -> Array:
    return np.asarray(np.load(GENERATED / f"{scene}-{part}.npy"), dtype=np.float64)


def aligned(latents: Array, states: Array) -> Array:
    """The latents after the affine map that brings them closest to the states."""
    design = np.column_stack([latents, np.ones(len(latents))])
    return np.asarray(design @ np.linalg.lstsq(design, states, rcond=None)[0])


def worst_r2(latents: Array, states: Array) -> float:
    """R² of the true coordinate that the aligned latents explain least."""
    return float(np.min(1 - (states - aligned(latents, states)).var(axis=0) / states.var(axis=0)))


def embeddings(scene: str, frames: Array, states: Array) -> dict[str, Array]:
    rows = frames.reshape(len(frames), -1)
    variance = rows.var(axis=0).sum()
    kernel_pcas = [KernelPCA(2, kernel="rbf", gamma=s / variance, random_state=0) for s in SHARPNESSES]
    isomaps = [Isomap(n_neighbors=count) for count in NEIGHBOURS]

    def best(peers: list[KernelPCA] | list[Isomap]) -> Array:
        results: list[Array] = [peer.fit_transform(rows) for peer in peers]
        return max(results, key=lambda latents: worst_r2(latents, states))

    return {
        "published settings": load(scene, "published"),
        "self-tuned": load(scene, "tuned"),
        "kernel PCA": best(kernel_pcas),
        "Isomap": best(isomaps),
    }


def draw(frames: Array, states: Array, found: dict[str, Array]) -> Figure:
    """The frames, the true path and each recovered one, coloured by the second true coordinate."""
    figure = Figure(figsize=(6.6, 4.3), layout="constrained")
    cells = figure.add_gridspec(2, 3)
    if frames.ndim == 2:
        space = figure.add_subplot(cells[0], projection="3d")
        space.scatter(*frames.T, c=states[:, 1], s=2, linewidths=0)
        space.view_init(elev=12, azim=-18)
        space.set(xticks=[], yticks=[], zticks=[])
        space.set_title("frames", fontsize=9)
    else:
        sheet = figure.add_subplot(cells[0])
        shown = frames[:: len(frames) // 9][:9]
        sheet.imshow(np.block([list(shown[row : row + 3]) for row in (0, 3, 6)]), cmap="gray")
        sheet.set_axis_off()
        sheet.set_title("frames", fontsize=9)
    panels = {f"{name}, R² {worst_r2(path, states):.3f}": aligned(path, states) for name, path in found.items()}
    for cell, (title, path) in enumerate({"true states": states, **panels}.items(), start=1):
        axes = figure.add_subplot(cells[cell])
        axes.plot(*path.T, color="0.75", linewidth=0.25, zorder=1)
        axes.scatter(path[:, 0], path[:, 1], c=states[:, 1], s=2.5, linewidths=0, zorder=2)
        axes.set(xticks=[], yticks=[])
        axes.set_title(title, fontsize=9)
    return figure


def compact(picture: Path) -> None:
    """Gives the picture a palette, which makes its file several times smaller."""
    Image.open(picture).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(picture, optimize=True)


def main() -> None:
    scores: dict[str, dict[str, str]] = {}
    for scene in ("roll", "cube"):
        frames, states = load(scene, "frames"), load(scene, "states")
        found = embeddings(scene, frames, states)
        picture = GENERATED / f"{scene}.png"
        draw(frames, states, found).savefig(picture, dpi=170)
        compact(picture)
        scores[scene] = {name: f"{worst_r2(latents, states):.3f}" for name, latents in found.items()}
        print(scene, scores[scene])
    (GENERATED / "scores.json").write_text(json.dumps(scores))
    typst.compile(str(HERE / "note.typ"), output=str(HERE / "note.pdf"), ignore_system_fonts=True)


if __name__ == "__main__":
    main()
