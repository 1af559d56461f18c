"""Runs the function on probes inside tf.data, as training would."""

from __future__ import annotations

import itertools
import random
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from explorer.base.quiet import tf
from explorer.data.box_formats import to_xyxy
from explorer.diagnostics.audit.inputs import InputFormat, Slot, array_for, known_shape
from explorer.diagnostics.audit.locating import ProbeMatch
from explorer.diagnostics.audit.outputs import ProbeOutput, as_tensors, decode
from explorer.diagnostics.audit.probes import BACKGROUND, Probe
from explorer.diagnostics.audit.spots import is_blank
from explorer.diagnostics.audit.subject import is_layer, parameters_of

# The share of a run's draws in which the probe must be found for the run to count as checked.
MIN_FOUND_SHARE = 0.9
MIRRORS = ((True, True), (True, False), (False, True))  # in x and y, for a batch's later samples
VARYING = re.compile("Rand|Rng|Sample|Normal|Multinomial|Stateful[^P]|Assign|PyFunc|Iterator|Time")


@dataclass(eq=False)
class DrawResult:
    """One distinct output, with where the probe was found in it."""

    probe: Probe
    inputs: InputFormat
    output: ProbeOutput
    matches: list[ProbeMatch]

    def read_as(self, inputs: InputFormat) -> DrawResult:
        """Returns the same output, to be judged by other ids or another box format."""
        output, box_format = self.output, inputs.output_box_format or inputs.box_format
        if output.raw_boxes is not None:
            output = replace(output, boxes=to_xyxy(output.raw_boxes, box_format, *output.size_hw))
        return replace(self, inputs=inputs, output=output)


@dataclass(eq=False)
class Run:
    """All draws for one policy, input format and probe."""

    policy: str
    inputs: InputFormat
    probe: Probe
    times: Counter[DrawResult] = field(default_factory=Counter)  # how often each came out
    error: BaseException | None = None
    mapped: MappedFunction | None = None

    @property
    def draws(self) -> list[DrawResult]:
        return list(self.times)

    @property
    def count(self) -> int:
        return self.times.total()

    @property
    def is_traced(self) -> bool:
        return self.mapped is not None and self.mapped.dataset is not None

    @property
    def found(self) -> int:
        return sum(times for draw, times in self.times.items() if draw.matches)

    @property
    def found_share(self) -> float:
        """The share of draws in which the probe was found. Up to half may be blank instead."""
        blank = sum(self.times[d] for d in self.draws if not d.matches and is_blank(d.output.image))
        return self.found / max(1, self.count - (blank if 2 * blank <= self.count else 0))

    def read_as(self, inputs: InputFormat) -> Run:
        times = Counter({draw.read_as(inputs): times for draw, times in self.times.items()})
        return replace(self, inputs=inputs, times=times)


def tensors_for(probe: Probe, inputs: InputFormat) -> list[tuple[Slot, Any]]:
    """Returns each slot that depends on the probe, with its tensor."""
    slots = [slot for slot in tf.nest.flatten(inputs.slots) if slot and slot.role != "cycled"]
    arrays = [array_for(slot, probe, inputs) for slot in slots]
    if inputs.batch:
        # One large probe is enough, unless the size of the batch matters to the function.
        is_free = inputs.batch == 2 and not inputs.static and slots[0].spec is None
        size = (
            1
            if is_free and not inputs.samples_differ and probe.image.size > 3_000_000
            else inputs.batch
        )
        samples = [arrays]
        if inputs.samples_differ:
            # A single mirror would have to exchange left and right keypoints.
            for mirrors in MIRRORS[: 1 if inputs.slot("keypoints") else size - 1]:
                other = probe.mirrored(*mirrors)
                if inputs.blank_others:
                    other = replace(other, image=np.full_like(other.image, BACKGROUND))
                samples.append([array_for(slot, other, inputs) for slot in slots])
        batch = (samples[at % len(samples)] for at in range(size))
        arrays = [np.stack(rows) for rows in zip(*batch, strict=True)]
    with tf.device("CPU"):
        return [
            (slot, tf.constant(one, slot.dtype)) for slot, one in zip(slots, arrays, strict=True)
        ]


class MappedFunction:
    """The function, mapped over a dataset that repeats one probe for ever.

    The probe is held in variables, so that one trace serves every size, format and set of ids.
    """

    def __init__(self, function: Any, inputs: InputFormat, tensors: list[tuple[Slot, Any]]) -> None:
        self.stages = function if isinstance(function, list | tuple) else [function]
        self.inputs = inputs
        self.graph: Any = None
        self.result: Any = None  # the graph's tensors that the function returned
        self.dataset: Any = None
        self.drew_in_python = self.drew_in_numpy = False  # while it was traced
        with tf.device("CPU"):
            self.epoch = tf.Variable(0, dtype=tf.int64, trainable=False)
            self.held = [
                tf.Variable(one, False, shape=known_shape(slot, inputs, one.shape))
                for slot, one in tensors
            ]

    def trace(self) -> None:
        def apply(index: tf.Tensor) -> Any:
            self.graph = tf.compat.v1.get_default_graph()
            self.result = self._call(self._element(index), index)
            return self.result

        # Reading ahead would cost draws that nobody looks at.
        options = tf.data.Options()
        options.autotune.enabled = options.experimental_optimization.apply_default_optimizations = (
            False
        )
        vars(self).pop("nodes", None)  # of an earlier trace
        before = random.getstate(), np.random.get_state()
        self.dataset = tf.data.Dataset.range(2**62).map(apply).with_options(options)
        self.drew_in_python = random.getstate() != before[0]
        self.drew_in_numpy = not all(map(np.array_equal, np.random.get_state(), before[1]))

    def _call(self, element: Any, index: Any) -> Any:
        for stage in self.stages:
            arguments, keywords = self._arguments(stage, element, index)
            element = stage(*arguments, **keywords)
        return element

    @tf.autograph.experimental.do_not_convert
    def _element(self, index: Any) -> Any:
        held = iter(self.held)

        def fill(slot: Slot | None) -> Any:
            if slot is None or not slot.dtype:
                return slot and slot.values
            if slot.role == "cycled":
                value = tf.gather(slot.values, (index + self.epoch) % len(slot.values))
            else:
                value = next(held).read_value()
            if slot.ragged_rank:
                value = tf.RaggedTensor.from_tensor(value, ragged_rank=slot.ragged_rank)
            return value.numpy() if self.inputs.eager else value

        return tf.nest.map_structure(fill, self.inputs.slots)

    @tf.autograph.experimental.do_not_convert
    def _arguments(self, function: Any, element: Any, index: Any) -> tuple[Any, dict[str, Any]]:
        arguments = element if type(element) in (tuple, list) else (element,)
        wanted = dict(list(parameters_of(function).items())[len(arguments) :])
        epoch = self.epoch.read_value() if {"epoch", "seed"} & set(wanted) else None
        offered = {"epoch": epoch, "index": index, "training": True}
        if "seed" in wanted and wanted["seed"].default is wanted["seed"].empty:
            # Beside an epoch or an index it is the run's seed, alone a stateless op's.
            offered["seed"] = 0 if {"epoch", "index"} & set(wanted) else tf.stack([epoch, index])
        if "training" in wanted and wanted["training"].kind is wanted["training"].KEYWORD_ONLY:
            # Such as partial(augment, training=False), which means what it says.
            offered["training"] = wanted["training"].default is not False
        always = ["training"] if is_layer(function) else []
        return arguments, {name: offered[name] for name in offered if name in (*wanted, *always)}

    def elements(
        self, tensors: list[tuple[Slot, Any]], count: int, epoch: int = 0
    ) -> Iterator[Any]:
        """Starts a new pass over the dataset, and yields what `count` calls return."""
        self.epoch.assign(epoch)
        for variable, (_, value) in zip(self.held, tensors, strict=True):
            variable.assign(value)
        results = (self._call(self._element(index), index) for index in range(count))
        calls = (as_tensors(tuple(one) if isinstance(one, list) else one) for one in results)
        return itertools.islice(calls if self.dataset is None else self.dataset, count)

    def outputs(
        self, tensors: list[tuple[Slot, Any]], inputs: InputFormat, count: int, epoch: int = 0
    ) -> Iterator[ProbeOutput]:
        """Likewise, but yields `count` decoded samples."""
        elements = self.elements(tensors, count, epoch)
        return itertools.islice((one for e in elements for one in decode(e, inputs)), count)

    def try_on(self, dataset: Any, count: int) -> None:
        """Runs the function on the user's own elements, and raises whatever it raises."""
        for _ in dataset.repeat().take(count).enumerate().map(lambda i, one: self._call(one, i)):
            pass

    @cached_property
    def nodes(self) -> list[Any]:
        graph = self.graph.as_graph_def()
        return [*graph.node, *(node for one in graph.library.function for node in one.node_def)]

    @property
    def calls_tf_function(self) -> bool:
        return any(node.op.endswith("PartitionedCall") for node in self.nodes)

    @property
    def ignores_policy(self) -> bool:
        """Whether the policy makes no difference: the graph has no half precision or Python."""
        half = (tf.float16.as_datatype_enum, tf.bfloat16.as_datatype_enum)
        return self.inputs.eager or not any(
            "PyFunc" in node.op or any(value.type in half for value in node.attr.values())
            for node in self.nodes
        )

    @property
    def may_vary(self) -> bool:
        """Whether the graph is random, keeps state or reads the index. If not, one draw will do."""
        if self.inputs.eager or self.graph.inputs[0].consumers():
            return True
        return any(VARYING.search(node.op) for node in self.nodes)
