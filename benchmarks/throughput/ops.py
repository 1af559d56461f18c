"""Where our time goes, by op: python -m benchmarks.throughput.ops PHOTOS"""

from __future__ import annotations

import runpy
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.throughput.inputs import photos_in, prepare
from benchmarks.throughput.workloads import WORKLOADS
from explorer.base.quiet import tf


def op_times(module: Path, logs: Path) -> Counter[str]:
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    make_dataset = runpy.run_path(str(module))["make_dataset"]
    batches = iter(make_dataset(parallelism=1, prefetch=0, repeats=9))
    for _ in range(4):
        next(batches)
    options = tf.profiler.experimental.ProfilerOptions(host_tracer_level=3, python_tracer_level=0)
    with tf.profiler.experimental.Profile(str(logs), options):
        for _ in range(24):
            next(batches)
    space = xplane_pb2.XSpace.FromString(next(logs.rglob("*.xplane.pb")).read_bytes())
    times: Counter[str] = Counter()
    for plane in space.planes:
        for event in (event for line in plane.lines for event in line.events):
            name = plane.event_metadata[event.metadata_id].name
            # Ops are named "node:Type"; iterators, which wait for them, have "::" or a space.
            if ":" in name and "::" not in name and " " not in name:
                times[name.rpartition(":")[2]] += event.duration_ps
            elif name == "CpuExecutable::ExecuteAsyncOnStream":
                times["XLA"] += event.duration_ps
    return Counter({op: time for op, time in times.items() if "Iterator" not in op})


def main(photos: list[Path]) -> None:
    print("| Workload | Share of the time in ops |\n|---|---|")
    for name in WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            prepare(name, Path(folder), photos)
            times = op_times(Path(folder, "ours.py"), Path(folder, "logs"))
        shares = [f"`{op}` {time / times.total():.0%}" for op, time in times.most_common(4)]
        print(f"| {name} | {', '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main(photos_in(Path(sys.argv[1])))
