"""Fits a model to each clip of a collection, and scores every clip under every model, on Dask.

    python examples/dask_collection.py                  # rendered flags, on local worker processes
    python examples/dask_collection.py clips/*.mp4 --scheduler tcp://HOST:8786

Each worker needs framefold, and must see the clips at the same paths. The clips need one frame size.
"""

import argparse
from collections.abc import Sequence

import numpy as np
from dask.distributed import Client, LocalCluster
from numpy.typing import NDArray

import framefold

Clips = Sequence[str | NDArray[np.uint8]]


def score_all(model: framefold.Model, clips: Clips) -> list[float]:
    """The log evidence of each clip under one model, in nats."""
    return [model.log_evidence(clip) for clip in clips]


def serially(clips: Clips) -> NDArray[np.float64]:
    """The evidence, with a row for each clip's model and a column for each clip."""
    return np.array([score_all(framefold.fit(clip), clips) for clip in clips])


def on_cluster(client: Client, clips: Clips) -> NDArray[np.float64]:
    """The same table. Models stay on the workers, and pickle if Dask has to move one."""
    # A path is small, and is read where it is needed. An array is sent once, not with each task.
    clips = [client.scatter(clip) if isinstance(clip, np.ndarray) else clip for clip in clips]
    models = client.map(framefold.fit, clips, pure=False)
    return np.array(client.gather([client.submit(score_all, model, clips, pure=False) for model in models]))


def local_cluster(workers: int) -> LocalCluster:
    """Worker processes on this machine, reachable from it alone."""
    return LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clips", nargs="*", help="videos or series [default: rendered flags]")
    parser.add_argument("--scheduler", help="the address of a running cluster [default: start one here]")
    parser.add_argument("--workers", type=int, default=2, help="the processes of a cluster started here")
    arguments = parser.parse_args()

    periods = [6, 9, 14, 20]
    names = arguments.clips or [f"a wave every {period} frames" for period in periods]
    clips = arguments.clips or [framefold.scenes.flag(100, size=12, period=period).frames for period in periods]
    if arguments.scheduler:
        with Client(arguments.scheduler) as client:
            evidence = on_cluster(client, clips)
    else:
        with local_cluster(arguments.workers) as cluster, Client(cluster) as client:
            # The workers share this machine's cores.
            client.run(framefold.set_threads, 1)
            evidence = on_cluster(client, clips)

    print("log evidence in nats, with a row for each model and a column for each clip")
    for name, row in zip(names, evidence, strict=True):
        print(*(f"{nats:12.0f}" for nats in row), "", name)


if __name__ == "__main__":
    main()
