"""python -m benchmarks.throughput PHOTOS"""

from __future__ import annotations

import argparse
import json
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.throughput.agreement import disagreements
from benchmarks.throughput.contenders import TITLES, VARIANTS, Entry, entries
from benchmarks.throughput.exports import cache_megabytes, export
from benchmarks.throughput.inputs import add_input_arguments, inputs
from benchmarks.throughput.race import Contender, race
from benchmarks.throughput.report import Results, draw_chart, summary, table
from benchmarks.throughput.workloads import Job


def export_modules(jobs: dict[Entry, Job]) -> None:
    for job in {
        job._replace(cache=False) for entry, job in jobs.items() if entry.library == "ours"
    }:
        export(job)
        if job.spec.tolerance is not None:
            export(job._replace(pinned=True))


def compare(entry: Entry, job: Job) -> list[str]:
    """How it differs from ours, if that is in the run. Reduced decoding changes the pixels."""
    reference = Entry("ours", "reduced" if job.reduced else "uncached")
    paths = [job.folder / f"{one.label}.npz" for one in (reference, entry)]
    if not paths[0].exists():
        return []
    return list(disagreements(*(dict(np.load(path)) for path in paths), job))


def measure(workload: str, folder: Path, options: argparse.Namespace) -> dict[str, Any]:
    jobs = {
        entry: Job(
            workload, folder, reduced=entry.variant == "reduced", cache=entry.variant == "cached"
        )
        for entry in entries(workload, options.contenders, options.variants)
    }
    results, contenders = {}, {}
    with ExitStack() as stack:
        # They import their libraries side by side, and then start one by one.
        for entry, job in jobs.items():
            python = options.peer_python if entry.is_peer else sys.executable
            contender = Contender(python, entry.library, job)
            contenders[entry.label] = stack.enter_context(contender)
        export_modules(jobs)
        for contender in contenders.values():
            contender.ask("wait")
        for entry, job in jobs.items():
            evidence = folder / f"{entry.label}.npz" if len(jobs) > 1 else None
            facts = contenders[entry.label].get_ready(evidence)
            results[entry.label] = entry._asdict() | facts | {"disagrees": compare(entry, job)}
        for label, figures in race(contenders, options.seconds).items():
            results[label] |= figures
    if options.memory and "ours" in results:
        with Contender(sys.executable, "ours", Job(workload, folder)) as ours:
            results["ours"] |= ours.ask("epochs", 20)
    if workload == "large" and "ours, cached" in results:
        results["ours, cached"]["cache_mb"] = cache_megabytes(Job(workload, folder))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description="Compares exported modules with their peers.")
    add_input_arguments(parser)
    parser.add_argument("--contenders", nargs="+", choices=TITLES, default=list(TITLES))
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--seconds", type=float, default=5, help="for each contender")
    parser.add_argument("--peer-python", default=sys.executable, help="a Python with the peers")
    parser.add_argument("--memory", action="store_true", help="also watch ours over 20 epochs")
    parser.add_argument("--json", type=Path, help="a file for the figures, written as they come")
    parser.add_argument("--chart", type=Path, help="a PNG to write")
    options = parser.parse_args()
    names = [
        name for name in options.workloads if entries(name, options.contenders, options.variants)
    ]
    if not names:
        parser.error("None of these contenders runs these workloads in these variants.")
    results: Results = {}
    for name in names:
        start = time.perf_counter()
        with inputs(name, options) as folder:
            results[name] = measure(name, folder, options)
        print(table({name: results[name]}), file=sys.stderr)
        print(f"({time.perf_counter() - start:.0f} s)\n", file=sys.stderr)
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))
    print(f"{table(results)}\n\n{summary(results)}")
    if options.chart:
        draw_chart(results, options.chart)
    faults = [
        f"{name}: {label} disagrees with ours: {'; '.join(found['disagrees'])}"
        for name, contenders in results.items()
        for label, found in contenders.items()
        if found["disagrees"]
    ]
    if faults:
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main()
