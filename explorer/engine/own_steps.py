"""Tries each of the user's own functions alone, so that an error names the one at fault."""

from __future__ import annotations

import random
import re
import warnings

import numpy as np

from explorer.base.errors import ExplorerError, ExplorerWarning
from explorer.base.quiet import on_cpu, tf
from explorer.engine.feeding import explain_failure
from explorer.engine.plan import Call, Plan, run_plan, walk_plan
from explorer.runtime.core.draws import start_draws
from explorer.runtime.core.finishing import finish

_STATEFUL_RANDOM = re.compile(
    r"Random(?!.*Dataset)|Rng|Stateful(Uniform|Standard|Truncated)|TruncatedNormal|Multinomial"
    r"|SampleDistortedBoundingBox"
)
_SEEDED_GENERATOR = re.compile(r"[\w.]*\b(default_rng|RandomState|Random)\((seed=)?\d+\)")
_RANDOM_MODULE = re.compile(r"\b(np|numpy)\.random\.|^\s*(from|import) random\b", re.MULTILINE)
_PYTHON_CALLS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


def examine_own_steps(plan: Plan) -> None:
    """Raises if one cannot run or would train wrongly. Warns of what is slow or not repeatable."""
    own = {call.step_type: call for call in walk_plan(plan) if call.step_type.own is not None}
    for step_type, call in own.items():
        for remark in _examine(call):
            warnings.warn(f"{step_type.__name__} {remark}", ExplorerWarning, stacklevel=2)


@on_cpu
def _examine(call: Call) -> list[str]:
    name, own = call.step_type.__name__, call.step_type.own
    assert own is not None
    always = call._replace(arguments={**call.arguments, "probability": 1})

    def run(image: tf.Tensor) -> tf.Tensor:
        draws = start_draws(0, 0, 0, True)
        return finish([*run_plan([always], {"image": image}, {}, draws)][-1])["image"]

    try:
        spec = tf.TensorSpec([None, None, 3], tf.uint8)
        traced = tf.function(run, autograph=False).get_concrete_function(spec)
    except Exception as error:
        # AutoGraph puts a traceback before the message.
        lines = [line.strip() for line in str(error).strip().splitlines()] or [""]
        text = next((line for line in lines if re.match(r"\w+(Error|Exception): ", line)), lines[0])
        if text.startswith(name):
            raise ExplorerError(text) from None
        raise ExplorerError(
            f"{name} fails: {text} It runs in a TensorFlow graph, where the size is not known: "
            "use TensorFlow's ops, and tf.shape(image) in place of image.shape."
        ) from error
    try:
        traced(tf.fill([96, 128, 3], tf.constant(128, tf.uint8)))
    except tf.errors.OpError as error:
        # Only our own checks count: the function may need a larger image than this one.
        if isinstance(failure := explain_failure(error), ExplorerError):
            raise failure from None
    graph = traced.graph.as_graph_def()
    nodes = [*graph.node, *(node for part in graph.library.function for node in part.node_def)]
    ops = {node.op for node in nodes}
    remarks = []
    if any(_STATEFUL_RANDOM.search(op) and not op.startswith("Stateless") for op in ops):
        remarks.append(
            "draws with TensorFlow's stateful randomness, so the preview cannot match training. "
            "Pass its seed to stateless ops, as in tf.random.stateless_uniform([], seed)."
        )
    uses_python_random = _uses_python_random(own.source or "", own.outside_values())
    if uses_python_random and not ops & _PYTHON_CALLS:
        raise ExplorerError(
            f"{name} draws with NumPy's or Python's randomness, which runs once, when the graph is "
            "built: every sample would get the same number. Use "
            "tf.random.stateless_uniform([], seed). For a fixed table, write a seed into the "
            "function, as in np.random.default_rng(0)."
        )
    if ops & _PYTHON_CALLS:
        remarks.append(
            "calls back into Python, which is slow and fails on the tf.data service. Use "
            "TensorFlow's own ops where you can."
        )
    return remarks


def _uses_python_random(source: str, outside: dict[str, object]) -> bool:
    """A generator that the function makes from a literal seed does not count: it is a constant."""
    source = _SEEDED_GENERATOR.sub("", re.sub("#.*", "", source))
    if _RANDOM_MODULE.search(source):
        return True
    generators = random.Random | np.random.Generator | np.random.RandomState
    return any(
        ((value is random or value is np.random) and (not source or f"{name}." in source))
        or isinstance(getattr(value, "__self__", value), generators)
        or (value is np and f"{name}.random." in source)
        for name, value in outside.items()
    )
