"""This checkout's exports beside another's: python -m benchmarks.release CHECKOUT PHOTOS

Each writes the throughput benchmark's pipelines as single files, which then take turns as its
contenders do. Figures are CPU time per image, peak memory, and the wait for the first batch.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from benchmarks.throughput.inputs import add_input_arguments, inputs
from benchmarks.throughput.race import Contender, race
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
    with ExitStack() as stack:
        contenders = {
            label: stack.enter_context(Contender(sys.executable, "ours", job))
            for label, job in jobs.items()
        }
        for contender in contenders.values():
            contender.ask("wait")
        first = {label: one.get_ready()["first_batch_s"] for label, one in contenders.items()}
        found = race(contenders, seconds)
    spent = {name: found[name]["cpu_ms"] for name in jobs}
    figures = [
        f"{name} {spent[name]:6.2f} ms, {found[name]['peak_mb']:4.0f} MB, {first[name]:4.1f} s"
        for name in jobs
    ]
    ratio = [f"{spent['this'] / spent['other']:.2f}x"] if len(jobs) == 2 else []
    return "   ".join(figures + ratio)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compares this checkout's exports with another's.")
    parser.add_argument("checkout", type=Path)
    add_input_arguments(parser)
    parser.add_argument("--seconds", type=float, default=4, help="for each checkout")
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
