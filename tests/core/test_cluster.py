"""Real worker processes on localhost: a multi-worker strategy, and the tf.data service."""

import json
import socket
import subprocess
from contextlib import ExitStack
from functools import partial

import pytest

import explorer as ex
from explorer.base.quiet import tf
from tests.core.support import (
    assert_matches_preview,
    column,
    exported,
    import_module,
    photo,
    standalone,
)

pytestmark = pytest.mark.slow

PIPELINE = ex.Pipeline([ex.Crop(8, 8), ex.Flip(), ex.Normalize()], batch_size=2)


@pytest.fixture
def data(tmp_path):
    data = ex.load([ex.Sample(photo(12, 12, n), boxes=[[2, 2, 9, 9]]) for n in range(33)])
    ex.export(PIPELINE, tmp_path / "pipeline.py", data)
    return data


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def start_process(code):
            process = subprocess.Popen(
                standalone(code), cwd=tmp_path, stdout=subprocess.PIPE, text=True
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start_process


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [one.getsockname()[1] for one in sockets]


def test_two_workers_step_together_over_disjoint_shards(data, start):
    cluster = {"worker": [f"localhost:{port}" for port in free_ports(2)]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": n}} for n in range(2)]
    workers = [
        start(f"""
        import json, os
        os.environ["TF_CONFIG"] = json.dumps({config})
        import tensorflow as tf
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        import pipeline

        dataset_fn = pipeline.make_dataset_fn(global_batch_size=8, epochs=2, remainder="fill")
        batches = iter(strategy.distribute_datasets_from_function(dataset_fn))

        @tf.function
        def step(batch):
            count = strategy.run(lambda b: tf.reduce_sum(tf.cast(b["valid"], tf.float32)), [batch])
            return strategy.reduce("SUM", count, None)

        own, total = [], 0
        for _ in range(2 * pipeline.steps_per_epoch(batch_size=4, remainder="fill", num_shards=2)):
            batch = next(batches)
            total += int(step(batch))
            (batch,) = strategy.experimental_local_results(batch)
            own += batch["index"][batch["valid"]].numpy().tolist()
        print(json.dumps([own, total]), flush=True)
        """)
        for config in configs
    ]
    results = [
        json.loads(worker.communicate(timeout=300)[0].splitlines()[-1]) for worker in workers
    ]
    (first, first_total), (second, second_total) = results
    assert first_total == second_total == 66
    assert not set(first) & set(second)
    assert sorted(first + second) == sorted([*range(33)] * 2)


def test_the_data_service_gives_each_sample_once_and_outlives_a_worker(data, start, tmp_path):
    (port,) = free_ports(1)
    opening = "import tensorflow as tf; service = tf.data.experimental.service; server = service."
    closing = "; print('up', flush=True); server.join()"
    dispatcher = f"DispatchServer(service.DispatcherConfig({port}))"
    worker = f"WorkerServer(service.WorkerConfig('localhost:{port}', heartbeat_interval_ms=200))"
    servers = [start(opening + server + closing) for server in (dispatcher, worker, worker)]
    assert [server.stdout.readline() for server in servers] == ["up\n"] * 3
    module = import_module(tmp_path / "pipeline.py")

    def served(epochs, make_dataset=module.make_dataset):
        service = tf.data.experimental.service
        distribute = service.distribute(service.ShardingPolicy.DYNAMIC, f"grpc://localhost:{port}")
        return make_dataset(epochs=epochs, prefetch=0).apply(distribute)

    batches = list(served(1))
    assert sorted(column(batches, "index")) == list(range(33))
    for batch in batches:
        assert_matches_preview(batch, 0, PIPELINE.apply(data[int(batch["index"][0])]))

    shards = ex.pack(data, tmp_path / "shards")
    mixing = exported(ex.Pipeline([ex.MixUp(8.0)]), None, tmp_path)
    mixed = list(served(1, partial(mixing.make_dataset, shards)))
    assert sorted(column(mixed, "index")) == list(range(33))
    assert column(mixed, "labels") == [[0, 0]] * 33

    # The end of the stream would wait for the dead worker, so ask for spare epochs and count steps.
    iterator = iter(served(14).take(10 * module.steps_per_epoch()))
    batches = [next(iterator) for _ in range(5)]
    servers[1].kill()
    batches += list(iterator)
    assert len(batches) == 170
    pairs = list(zip(column(batches, "epoch"), column(batches, "index"), strict=True))
    # At most once: what the dead worker had taken on is lost, and nothing comes twice.
    assert len(set(pairs)) == len(pairs)
    assert sorted(index for epoch, index in pairs if epoch == 8) == list(range(33))
