"""Checks on settings, saving and loading, and the preview's graph cache."""

import json
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest

import explorer as ex
from explorer.engine import preview
from explorer.exporting.copying import runtime_modules
from explorer.steps import STAGES, STEP_TYPES
from explorer.steps.settings import Scalar, settings_of
from tests.core.support import dealt_pipelines, mixed_samples


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ex.Resize(0, 10), "Resize: height is 0. Give a whole number from 1 to 16384"),
        (lambda: ex.Resize(10, 16385), "width is 16385"),
        (lambda: ex.Resize(10.5, 10), "height is 10.5"),
        (lambda: ex.Resize(True, 10), "height is True"),
        (lambda: ex.Resize(9, 9, "fill"), "fit is 'fill'. Give one of 'stretch', 'pad', 'crop'"),
        (lambda: ex.Gamma(2, 1), r"low \(2\) is above high \(1\)"),
        (lambda: ex.Gamma(float("nan"), 1), "low is nan"),
        (lambda: ex.BalancedGamma(0.71), "spread is 0.71"),
        (lambda: ex.Crop(9, 9, (0.5, 2)), "position"),
        (lambda: ex.RandomResizedCrop(9, 9, scale=(0.9, 0.1)), "low not above high"),
        (lambda: ex.Flip(when="test"), "when is 'test'"),
        (lambda: ex.Normalize(std=(1, 0, 1)), "std"),
        (lambda: ex.GroupNormalize(), "exactly one"),
        (lambda: ex.RemapLabels({"road": 1}), "mapping"),
        (
            lambda: ex.Pipeline([ex.GroupNormalize(2)]).apply(mixed_samples(1)[0]),
            "does not divide 3",
        ),
        (lambda: ex.Pipeline([ex.Normalize()], "uint8"), "Normalize.*uint8.*float precision"),
        (lambda: ex.Pipeline([ex.Normalize((0, 0, 0))], channels=1), "channels is 1"),
        (lambda: ex.Pipeline([ex.Normalize(), ex.Flip()]), "move Flip before Normalize"),
        (lambda: ex.Pipeline([ex.Flip(key="a"), ex.Flip(key="a")]), "same draws"),
        (lambda: ex.Pipeline([ex.Flip]), "Give a list such as"),
        (lambda: ex.Pipeline(precision="half"), "precision is 'half'"),
        (lambda: ex.preset("coco"), "Choose one of detection"),
        (lambda: ex.Sample(np.zeros((3, 8, 8))), "height x width x 3"),
        (lambda: ex.Sample(np.zeros((8, 8)), boxes=[[1, 2, 3, 4]], labels=[1, 2]), "one per box"),
        (lambda: ex.Sample(np.zeros((8, 8)), mask=np.zeros((4, 4))), "one id per pixel"),
        (lambda: ex.Sample(np.zeros((1, 1)), mask=[[0.5]]), "whole numbers"),
    ],
)
def test_wrong_input_names_the_field_and_the_remedy(make, message):
    with pytest.raises(ex.ExplorerError, match=message):
        make()


def test_steps_are_frozen_and_print_as_their_own_code():
    for steps in dealt_pipelines(3, seed=2):
        pipeline = ex.Pipeline(steps, fill=(1, 2, 3))
        assert eval(repr(pipeline), {**STEP_TYPES, "Pipeline": ex.Pipeline}) == pipeline
    with pytest.raises(FrozenInstanceError):
        ex.Flip().horizontal = 1


def test_keys_survive_removing_a_step():
    pipeline = ex.Pipeline([ex.Flip(), ex.Flip()])
    assert [step.key for step in pipeline.steps] == ["flip", "flip_2"]
    changed = replace(pipeline, steps=[pipeline.steps[1], ex.Flip()])
    assert [step.key for step in changed.steps] == ["flip_2", "flip"]


def test_every_step_survives_json(tmp_path):
    for steps in dealt_pipelines(6, seed=3, copies=3):
        pipeline = ex.Pipeline(steps, "mixed_bfloat16", drop_flags=["crowd"], cache="memory")
        pipeline.save(tmp_path / "p.json", overwrite=True)
        assert ex.Pipeline.load(tmp_path / "p.json") == pipeline


def test_saving_never_overwrites_unasked(tmp_path):
    (tmp_path / "p.json").write_text("mine")
    with pytest.raises(ex.ExplorerError, match="overwrite=True"):
        ex.Pipeline().save(tmp_path / "p.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_that_an_editor_saved_again_loads(encoding, tmp_path):
    text = json.dumps(ex.preset("yolo").to_dict(), indent=1).replace("\n", "\r\n")
    (tmp_path / "p.json").write_bytes(text.encode(encoding))
    assert ex.Pipeline.load(tmp_path / "p.json") == ex.preset("yolo")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "cannot be read as a pipeline"),
        ("[" * 100_000, "cannot be read as a pipeline"),
        ("[]", "no list of steps"),
        ('{"version": 99, "steps": []}', "version is 99"),
        ('{"version": 1, "steps": [], "size": 1}', "no setting 'size'"),
        ('{"version": 1, "steps": [{"type": "Warp"}]}', "no known type"),
        ('{"version": 1, "steps": [{"type": "Flip", "p": 1}]}', "Flip has no setting 'p'"),
        ('{"version": 1, "steps": [{"type": "Crop", "height": 1}]}', "Crop lacks width"),
    ],
    ids=range(8),
)
def test_a_wrong_file_is_named(text, message, tmp_path):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(ex.ExplorerError, match=f"p.json.*{message}"):
        ex.Pipeline.load(tmp_path / "p.json")


def nudged(owner):
    """With every number changed a little, as sliders do."""

    def nudge(kind, value):
        if isinstance(value, tuple):
            return tuple(nudge(kind, item) for item in value)
        return max(kind.low, value - 2 if kind.whole else value * 0.9)

    values = {name: (kind, getattr(owner, name)) for name, kind in settings_of(owner).items()}
    changes = {
        name: nudge(kind, value)
        for name, (kind, value) in values.items()
        if isinstance(kind, Scalar) and not isinstance(value, str | None)
    }
    return replace(owner, **changes)


@pytest.mark.slow
def test_numbers_samples_and_draws_never_retrace():
    steps = [step.example() for step in STEP_TYPES.values() if not step.takes("partner")]
    steps = [step for step in steps if not step.is_last]
    pipeline = ex.Pipeline(
        sorted(steps, key=lambda s: (not s.is_first, STAGES.index(s.stage))), fill=9
    )
    first, no_boxes = mixed_samples(2)
    before = preview.preview(pipeline, first, traced=True)[-1].size
    traces = preview.graphs.traces
    moved = nudged(replace(pipeline, steps=[nudged(step) for step in pipeline.steps]))
    assert preview.preview(moved, first, traced=True)[-1].size != before
    preview.preview(moved, no_boxes, seed=3, epoch=4, tile=1, traced=True)
    assert preview.graphs.traces == traces


def test_apply_reports_truncation_and_leaves_its_input_alone():
    sample = ex.Sample(np.ones((8, 8, 3)), boxes=[[0, 0, n, n] for n in (1, 2, 3)], name="a.png")
    with pytest.warns(ex.ExplorerWarning, match="left out 1 boxes of a.png"):
        out = ex.Pipeline(max_boxes=2).apply(sample)
    out.image[:] = 0
    assert len(out.boxes) == 2 and len(sample.boxes) == 3 and sample.image.all()


def test_runtime_names_are_unique_so_that_they_can_share_one_file():
    names = [d.name for module in runtime_modules() for d in module.definitions]
    assert len(names) == len(set(names)) > 100
