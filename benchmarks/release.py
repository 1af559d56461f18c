"""This checkout's exports beside another's: python -m benchmarks.release CHECKOUT PHOTOS

Each writes the throughput benchmark's pipelines as single files, which then take turns in one
process. Figures are CPU time per image. A seed gives both the same draws, and so the same work.
"""

from __future__ import annotations

import argparse
import runpy
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.throughput.inputs import add_input_arguments, inputs
from benchmarks.throughput.workloads import Job

HERE = Path(__file__).parents[1]
# `explorer` comes from the checkout that this runs in, and the workloads from this one.
EXPORT = """
import pathlib, sys, explorer
sys.path.insert(0, sys.argv[1])
from benchmarks.throughput.exports import Job, export
for name, folder in zip(sys.argv[2::2], sys.argv[3::2]):
    try:
        export(Job(name, pathlib.Path(folder)))
    except (AttributeError, explorer.ExplorerError) as error:
        print(f"{name}: not in {pathlib.Path.cwd()}: {error}", file=sys.stderr)
"""


def compare(jobs: dict[str, Job], seconds: float) -> str:
    streams, first, spent, images = {}, {}, dict.fromkeys(jobs, 0.0), 0
    for label, job in jobs.items():
        make_dataset = runpy.run_path(str(job.module))["make_dataset"]
        start = time.perf_counter()
        streams[label] = iter(make_dataset(epochs=1000, prefetch=0, parallelism=1, cache=job.cache))
        next(streams[label])
        first[label] = time.perf_counter() - start
        for _ in range(job.spec.files // job.spec.batch_size if job.cache else 1):
            next(streams[label])
    while max(spent.values()) < seconds:
        images += job.spec.batch_size
        for label, stream in streams.items():
            start = time.process_time()
            next(stream)
            spent[label] += time.process_time() - start
    figures = [
        f"{label} {1000 * spent[label] / images:6.2f} ms, first batch {first[label]:4.1f} s"
        for label in jobs
    ]
    ratio = [f"{spent['this'] / spent['other']:.2f}x"] if len(jobs) == 2 else []
    return "   ".join(figures + ratio)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compares this checkout's exports with another's.")
    parser.add_argument("checkout", type=Path)
    add_input_arguments(parser)
    parser.add_argument("--seconds", type=float, default=4, help="of CPU time for the slower")
    parser.add_argument("--cache", action="store_true", help="with the cache filled")
    options = parser.parse_args()
    if not (options.checkout / "explorer").is_dir():
        parser.error(f"{options.checkout} has no folder explorer. Name a checkout of this project.")
    with ExitStack() as stack:
        jobs: dict[str, dict[str, Job]] = {name: {} for name in options.workloads}
        for label, checkout in {"other": options.checkout, "this": HERE}.items():
            command = [sys.executable, "-c", EXPORT, str(HERE)]
            for name in jobs:
                folder = stack.enter_context(inputs(name, options))
                jobs[name][label] = Job(name, folder, cache=options.cache)
                command += [name, str(folder)]
            subprocess.run(command, cwd=checkout, check=True)
        for name, both in jobs.items():
            if exported := {label: job for label, job in both.items() if job.module.exists()}:
                print(f"{name:12}{compare(exported, options.seconds)}", flush=True)


if __name__ == "__main__":
    main()
