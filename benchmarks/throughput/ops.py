"""Where our time goes, by op: python -m benchmarks.throughput.ops PHOTOS"""

from __future__ import annotations

import argparse
import runpy
import time
from collections import Counter, deque
from itertools import islice

from benchmarks.throughput.exports import export
from benchmarks.throughput.inputs import add_input_arguments, inputs
from benchmarks.throughput.workloads import Job
from explorer.base.quiet import tf


def op_times(job: Job, seconds: float) -> tuple[float, Counter[str]]:
    """Milliseconds for an image: of CPU time without the profiler, then of wall time by op."""
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    make_dataset = runpy.run_path(str(job.module))["make_dataset"]
    batches = iter(make_dataset(parallelism=1, prefetch=0, epochs=1000, cache=job.cache))
    deque(islice(batches, job.spec.files // job.spec.batch_size if job.cache else 2), 0)

    def run() -> int:
        images, end = 0, time.perf_counter() + seconds
        while time.perf_counter() < end:
            images += len(next(batches)["image"])
        return images

    start, images = time.process_time(), run()
    cpu_ms = 1000 * (time.process_time() - start) / images
    options = tf.profiler.experimental.ProfilerOptions(host_tracer_level=3, python_tracer_level=0)
    with tf.profiler.experimental.Profile(str(job.folder / "logs"), options):
        images = run()
    space = xplane_pb2.XSpace.FromString(next(job.folder.rglob("*.xplane.pb")).read_bytes())
    times: Counter[str] = Counter()
    for plane in space.planes:
        for event in (event for line in plane.lines for event in line.events):
            name = plane.event_metadata[event.metadata_id].name
            # Ops are named "node:Type"; iterators, which wait for them, have "::" or a space.
            if ":" in name and "::" not in name and " " not in name:
                times[name.rpartition(":")[2]] += event.duration_ps
            elif name == "CpuExecutable::ExecuteAsyncOnStream":
                times["XLA"] += event.duration_ps
    each = {op: total / 1e9 / images for op, total in times.items() if "Iterator" not in op}
    return cpu_ms, Counter(each)


def main() -> None:
    parser = argparse.ArgumentParser(description="Profiles the exported modules, op by op.")
    add_input_arguments(parser)
    parser.add_argument("--seconds", type=float, default=2, help="of each profile")
    parser.add_argument("--top", type=int, default=4, help="how many ops to name")
    parser.add_argument("--cache", action="store_true", help="with the cache filled")
    options = parser.parse_args()
    print("| Workload | CPU ms/image | Share of the wall time in ops (ms/image) |\n|---|--:|---|")
    for name in options.workloads:
        with inputs(name, options) as folder:
            job = Job(name, folder, cache=options.cache)
            export(job)
            cpu_ms, times = op_times(job, options.seconds)
        shares = [
            f"`{op}` {ms / times.total():.0%} ({ms:.2f})"
            for op, ms in times.most_common(options.top)
        ]
        print(f"| {name} | {cpu_ms:.1f} | {', '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main()
