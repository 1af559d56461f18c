"""The diagnostics beside the work that they stand in for: python benchmarks/scan.py [DATA]

DATA needs boxes; by default it is the four bundled photographs. Its records are repeated under
new indexes, so that each has draws of its own. Masks are left out on both sides.
"""

from __future__ import annotations

import argparse
import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import explorer as ex
from explorer.bundled import sample_data
from explorer.data.catalogue import Catalogue
from explorer.data.dataset import Dataset
from explorer.diagnostics.scan import scanning
from explorer.diagnostics.tone import tone_report
from explorer.engine.preview import preview
from explorer.pipeline import Pipeline


def repeated(data: Dataset, count: int) -> Dataset:
    records = [
        replace(data.records[index % len(data)], index=index, mask=None, split=None)
        for index in range(count)
    ]
    return replace(data, records=Catalogue.of(records), splits=[], has_masks=False)


def clocks() -> np.ndarray:
    """Wall-clock and CPU seconds."""
    return np.array([time.perf_counter(), time.process_time()])


def pipeline_cost(pipeline: Pipeline, data: Dataset) -> np.ndarray:
    """Per sample, in its second epoch: nothing of its start counts."""
    batches = pipeline.dataset(data)
    for _ in batches:
        pass
    start = clocks()
    count = sum(len(batch["index"]) for batch in batches)
    return (clocks() - start) / count


def scan_cost(pipeline: Pipeline, data: Dataset) -> tuple[np.ndarray, float]:
    """Per sample, with its start; and the seconds until the first report."""
    start = clocks()
    times = [clocks() - start for _ in scanning(pipeline, data)]
    return times[-1] / len(data), times[0][0]


def median_ms(work: Callable[[int], Any], rounds: int = 60) -> float:
    work(0)
    times = []
    for turn in range(1, rounds + 1):
        start = time.perf_counter()
        work(turn)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def slider_costs(data: Dataset) -> None:
    sample = data[0]
    sample.image.flags.writeable = False  # as in the app

    def at(turn: int) -> Pipeline:
        return Pipeline([ex.Resize(480, 640, fit="pad"), ex.Flip(), ex.Gamma(0.5, 1 + turn / 100)])

    stages = preview(at(0), sample)
    alone = median_ms(lambda turn: preview(at(turn), sample))
    print(f"\nA preview takes {alone:.1f} ms. As multiples of that:")
    for name, report in (("precision report", ex.precision_report), ("tone report", tone_report)):
        cost = median_ms(lambda turn, report=report: report(at(turn), sample, stages=stages))
        print(f"  {name}: {cost / alone:.2f}")

    stop, started = threading.Event(), threading.Event()

    def keep_scanning() -> None:
        while not stop.is_set():
            for _ in scanning(ex.preset("detection"), data):
                started.set()
                if stop.is_set():
                    return

    thread = threading.Thread(target=keep_scanning)
    thread.start()
    started.wait()
    beside = median_ms(lambda turn: preview(at(turn), sample))
    stop.set()
    thread.join()
    print(f"  a preview while a scan runs in a thread: {beside / alone:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", nargs="?")
    parser.add_argument("--samples", type=int, default=5000, help="how many the scan takes")
    arguments = parser.parse_args()
    data = ex.load(arguments.data or sample_data())
    if arguments.data is None:
        data = replace(data, records=[r for r in data.records if "scene" not in r.name])
    many, few = repeated(data, arguments.samples), repeated(data, 256)
    print("| Preset | Pipeline, ms | Scan, ms | Faster, wall clock | Faster, CPU | First report |")
    print("|---|---|---|---|---|---|")
    for name in ("detection", "yolo"):
        whole = pipeline_cost(ex.preset(name), few)
        scan, first = scan_cost(ex.preset(name), many)
        wall, cpu = whole / scan
        cells = f"{whole[0] * 1000:.2f} | {scan[0] * 1000:.2f} | {wall:.1f}x | {cpu:.1f}x"
        print(f"| `{name}` | {cells} | {first:.1f} s |")
    slider_costs(many)


if __name__ == "__main__":
    main()
