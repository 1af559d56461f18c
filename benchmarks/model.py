"""Whether the verdicts of ex.trials are true, and what it and ex.sensitivity cost.

python benchmarks/model.py [PART ...] [--breastmnist FILE.npz] [--photos FOLDER]

It trains the built-in network on scikit-learn's digits, with the default 5 epochs and 3 seeds.
"""

from __future__ import annotations

import argparse
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import psutil
from sklearn.datasets import load_digits

import explorer as ex
from explorer.base.quiet import tf
from explorer.bundled import sample_data
from explorer.data.dataset import Dataset
from explorer.diagnostics.model import TrialsReport, showing
from explorer.pipeline import Pipeline


def clocks() -> np.ndarray:
    """Wall-clock and CPU seconds."""
    return np.array([time.perf_counter(), time.process_time()])


def digits(seed: int = 0, margin: int = 0, shifted: bool = False) -> Dataset:
    """With `shifted`, NumPy moves each validation image by up to `margin` pixels on each axis."""
    source = load_digits()
    images = np.round(source.images * 255 / 16).astype(np.uint8)
    images = np.pad(images, [(0, 0), (margin, margin), (margin, margin)])

    def split() -> Dataset:
        return ex.load((images.copy(), source.target)).with_splits(val=0.25, seed=seed)

    random = np.random.default_rng(seed)
    for record in split().filter(split="val").records if shifted else ():
        shift = random.integers(-margin, margin + 1, 2)
        images[record.index] = np.roll(images[record.index], shift, (0, 1))
    return split()


def judge(title: str, steps: list[Any], data: Dataset, seed: int = 0, **more: Any) -> TrialsReport:
    pipeline = ex.Pipeline(steps, batch_size=32, seed=seed)
    report = ex.trials(pipeline, data, **{"on_progress": lambda _: None, **more})
    for key, verdict in report.verdicts.items():
        effect, scores = report.effects[key], report.scores
        print(
            f"{title}: {key} {verdict}, {np.mean(scores['all']):.3f} with and "
            f"{np.mean(scores[key]):.3f} without, {effect.low:+.3f} to {effect.high:+.3f}"
            + (", at chance level" if report.at_chance else ""),
            flush=True,
        )
    return report


def half_turn(_: argparse.Namespace) -> None:
    for probability in (1.0, 0.5):
        step = ex.Rotate90((2, 2), probability=probability)
        judge(f"A half turn of {probability:.0%} of the digits", [step], digits())


def shifts(_: argparse.Namespace) -> None:
    for shifted in (True, False):
        title = f"Shifts of 1 px, validation {'shifted' if shifted else 'as it is'}"
        judge(title, [ex.Affine(translation=0.1)], digits(margin=1, shifted=shifted))


def idle(_: argparse.Namespace) -> None:
    """Each repeat has its own split and its own seeds."""
    verdicts = Counter(
        judge(f"Repeat {n + 1}", [ex.Gamma(0.99, 1.01)], digits(n), 3 * n).verdicts["gamma"]
        for n in range(10)
    )
    print(f"A gamma of 0.99 to 1.01 is unclear in {verdicts['unclear']} of 10 repeats")


def four_steps(_: argparse.Namespace) -> None:
    steps = [ex.Flip(0.5, 0.5), ex.Affine(rotation=10), ex.Gamma(0.8, 1.25), ex.GaussianNoise()]
    data, memory, estimates, started = digits(), {}, {}, clocks()

    def follow(report: TrialsReport) -> None:
        ended = sum(map(len, report.scores.values()))
        memory.setdefault(ended, psutil.Process().memory_info().rss / 1e6)
        if report.seconds_left is not None:
            now = (clocks() - started)[0]
            estimates.setdefault(ended, (now, now + report.seconds_left))

    judge("Four steps", steps, data, on_progress=follow)
    wall, cpu = clocks() - started
    print(f"18 runs took {wall:.0f} s, and {cpu:.0f} s of CPU")
    for ended in (0, 6):
        print("After {:.0f} s, the estimate was {:.0f} s in all".format(*estimates[ended]))
    print("MB before each run:", *(f"{size:.0f}" for size in memory.values()))


def breastmnist(arguments: argparse.Namespace) -> None:
    if arguments.breastmnist is None:
        print("BreastMNIST is left out. Give its file with --breastmnist.")
        return
    steps = [ex.Flip(), ex.Invert(), ex.Gamma(0.99, 1.01)]
    data = ex.load(arguments.breastmnist)
    for step in steps:
        judge("BreastMNIST, 15 epochs", [step], data, epochs=15)


def timed(work: Callable[[], object]) -> np.ndarray:
    """The second of two runs."""
    work()
    started = clocks()
    work()
    return clocks() - started


def sweep_cost(title: str, pipeline: Pipeline, data: Dataset, model: Any) -> None:
    """The pipeline has one random step, so that the loader does what a point of the sweep does."""
    count, passes = len(data.split_range("val")), 10
    batches = pipeline.dataset(data, split="val", repeats=passes)
    steps = timed(lambda: [None for _ in batches]) / passes
    images = [batch["image"].numpy() for batch in pipeline.dataset(data, training=False)]
    forward = timed(lambda: [model.predict_on_batch(batch) for batch in images])
    for call in ("first", "second"):
        traces, started = showing.graphs.traces, clocks()
        report = ex.sensitivity(pipeline, data, model, samples=count, on_progress=lambda _: None)
        spent = clocks() - started
        points = 1 + sum(len(values) for values, _ in report.curves.values())
        ratio = spent / (points * (forward + steps))
        print(
            f"{title}, {call} call: {points} points of {count} samples in {spent[0]:.1f} s, with "
            f"{showing.graphs.traces - traces} traces. That is {ratio[0]:.2f} times the forward "
            f"passes and the loader's passes ({ratio[1]:.2f} in CPU time)"
        )
    print(f"A point has {forward[0] * 1e3:.0f} ms of model, and {steps[0] * 1e3:.0f} ms of loader")


def convolutions(side: int, classes: int) -> Any:
    layers = tf.keras.layers
    stack = [layers.Conv2D(n, 3, 2, "same", activation="relu") for n in (16, 32, 64)]
    head = [layers.GlobalAveragePooling2D(), layers.Dense(classes)]
    return tf.keras.Sequential([tf.keras.Input((side, side, 3)), *stack, *head])


def sweeps(arguments: argparse.Namespace) -> None:
    pipeline = ex.Pipeline([ex.Affine(rotation=15), ex.Normalize(0.5, 0.25)], batch_size=32)
    sweep_cost("Digits", pipeline, digits().filter(name="1"), convolutions(8, 10))
    photos = ex.load(arguments.photos)
    resized = replace(pipeline, steps=[ex.Resize(224, 224), *pipeline.steps])
    sweep_cost("JPEGs at 224 px", resized, photos, convolutions(224, len(photos.classes)))


PARTS = {part.__name__: part for part in (four_steps, half_turn, shifts, idle, breastmnist, sweeps)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"by default all: {', '.join(PARTS)}")
    parser.add_argument("--breastmnist", help="MedMNIST's breastmnist.npz")
    parser.add_argument("--photos", default=sample_data("imagenet"), help="class folders, with val")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"There is no part {unknown.pop()}.")
    for name in arguments.parts or PARTS:
        PARTS[name](arguments)


if __name__ == "__main__":
    main()
