"""Says in plain words why a layer raised an error."""

from __future__ import annotations

import re

from explorer.diagnostics.audit.running import Run

# Keras 3 and Keras 2 name the layers that an error passed through, each in its own words.
LAYER_NAMES = re.compile(r"when calling (\w+)\.call\(\)|when calling layer .*?\(type (\w+)\)")
UNKNOWN_SIZE = re.compile(r"None values|operand.*NoneType|convert (a value \(|elements of \[)?None")
HALF = re.compile(r"\b(b?float16|half)\b")


def failing_layer(error: BaseException) -> str | None:
    """Returns the class name of the innermost layer that failed."""
    names = LAYER_NAMES.findall(str(error))
    return "".join(names[-1]) if names else None


def error_summary(error: BaseException) -> str:
    """Returns the error's own sentence, without the tracebacks and arguments around it."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(getattr(error, "message", None) or error))
    text = re.split(r"\n\s*(?:Call arguments|Arguments) received|\n\s*\[\[", text)[0]
    text = re.split(r"Exception encountered when calling .*\n|\n\s+\w+(?:Error|Exception): ", text)[
        -1
    ]
    text = re.sub(
        r"\{\{.*?\}\}|Error in user-defined function passed to .*? iterator: \S+", "", text
    )
    text = " ".join(text.split())
    return f"{type(error).__name__}: {text[:240]}{'…' if len(text) > 240 else ''}"


def cause_of(run: Run, *, works_in_float32: bool, works_at: list[tuple[int, int]]) -> str:
    assert run.error is not None
    who, text = failing_layer(run.error) or "It", error_summary(run.error)
    half = run.policy.removeprefix("mixed_")
    if run.policy != "float32" and (works_in_float32 or HALF.search(text)):
        if "map_fn" in str(run.error):
            return (
                f"{who} tells tf.map_fn to expect {half}, because of the global policy, but "
                "computes its results in float32."
            )
        if re.search("OpKernel|allowed values|not in the list|[Uu]nsupported", text):
            return f"{who} passes {half} to an op that does not take it."
        return f"{who} mixes {half} tensors, which the global policy asks for, with float32 ones."
    if works_at:
        height, width = run.probe.size_hw
        if all(other[0] * other[1] > height * width for other in works_at):
            return f"{who} fails on a {height}x{width} image and works on larger ones."
        return f"{who} fails on a {height}x{width} image and works at other sizes."
    if "bounding_box_format" in text:
        return f"{who} was given boxes but was not told their format."
    if UNKNOWN_SIZE.search(text):
        return f"{who} reads a size that is unknown when tf.data traces it; tf.shape has it."
    if "KeyError" in f"{text} {run.error}":
        return f"{who} asks for a key that the sample does not have."
    if re.search(r"(?i)symbolic|Graph execution|attribute 'numpy'", text):
        return f"{who} needs a tensor's value in Python, which tf.data's tracing does not have."
    return f"{who} raises an error."
