"""Checks that a function which mixes a batch gives each class the share that it has of the pixels.

Dots cannot be counted in a blend. So one class gets plain dark images and another plain bright
ones, and the mean of an output says how much of it came from each.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from explorer.base.quiet import tf
from explorer.diagnostics.audit.faults import Fault
from explorer.diagnostics.audit.inputs import array_for
from explorer.diagnostics.audit.running import Run, tensors_for
from explorer.diagnostics.audit.subject import USER_ERRORS, environment
from explorer.readers.memory.elements import find_parts

GRAYS = (64, 192)
TOLERANCE = 0.1  # of a share


def check_label_shares(run: Run, draws: int) -> Fault | None:
    """`run` is a working one. The fault is `unchecked` where the shares cannot be compared."""
    label = run.inputs.slot("label")
    if label is None or label.values is None:
        return None
    try:
        with environment(run.policy, seed=0):
            mixed = _means_and_labels(run, [0, 1], draws)
            # Before a fault is reported, many more draws must show that nothing else explains it.
            return _compare(run, mixed, 2) and _compare(run, mixed, 10 * draws)
    except USER_ERRORS:  # no label came back, or the function cannot take a plain image
        return None


def _compare(run: Run, mixed: list[np.ndarray], count: int) -> Fault | None:
    """Compares the mixed samples with `count` samples of each class alone."""
    first, second = (_means_and_labels(run, [alone], count) for alone in (0, 1))
    pixels, labels = map(_shares, first, second, mixed)
    is_soft = labels is not None and ((labels > 0.01) & (labels < 0.99)).any()
    if pixels is None or labels is None:
        message = "It changes the labels, and they could not be compared with the pixels."
        is_changed = is_soft or np.ptp(first[1], axis=0).max() > 0.01
        return Fault("unchecked", message, run.draws[0]) if is_changed else None
    worst = np.abs(pixels - labels).argmax()
    message = (
        f"It mixes the samples of a batch. One class has {pixels[worst]:.0%} of an image's pixels "
        f"and {labels[worst]:.0%} of its label."
    )
    # Labels that are never mixed may be meant so, or their weights may come back separately.
    fault = Fault("label_changed" if is_soft else "unchecked", message, run.draws[0])
    return fault if abs(pixels[worst] - labels[worst]) > TOLERANCE else None


def _means_and_labels(run: Run, classes: Sequence[int], count: int) -> list[np.ndarray]:
    """Calls the function on batches that take these classes in turn. Returns a row per sample."""
    assert run.mapped is not None
    probes = [replace(run.probe, image=np.full_like(run.probe.image, gray)) for gray in GRAYS]
    tensors = []
    for slot, tensor in tensors_for(run.probe, run.inputs):
        if slot.role in ("image", "label"):
            is_label = slot.role == "label"
            pair = slot.values if is_label else [array_for(slot, p, run.inputs) for p in probes]
            rows = np.stack([pair[at] for at in np.resize(classes, len(tensor))])
            tensor = tf.constant(rows.astype(tensor.dtype.as_numpy_dtype))
        tensors.append((slot, tensor))
    means, labels = [], []
    for element in run.mapped.elements(tensors, -(-count // run.inputs.batch) + 1):
        parts = find_parts(element, None, {}, "roles")
        images, label = (np.asarray(parts[role].value, np.float32) for role in ("image", "label"))
        means.append(images.reshape(len(images), -1).mean(axis=1, keepdims=True))
        labels.append(label.reshape(len(images), -1))
    return [np.vstack(means), np.vstack(labels)]


def _shares(first: np.ndarray, second: np.ndarray, mixed: np.ndarray) -> np.ndarray | None:
    """Returns the second class's share of each mixed row; None if one class's own rows vary."""
    step = second[0] - first[0]
    noise = max(np.ptp(first, axis=0).max(), np.ptp(second, axis=0).max())
    return (mixed - first[0]) @ step / (step @ step) if noise < np.abs(step).max() / 100 else None
