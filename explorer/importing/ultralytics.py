"""Ultralytics' hyperparameters as steps, in the order of its detection and classification sets."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.importing.arguments import Arguments, ImportState, Range, tidy
from explorer.importing.assembly import assemble, perspective_both_ways, translating
from explorer.importing.files import describe_source, read_saved
from explorer.steps.base import Step
from explorer.steps.choosing import RandAugment
from explorer.steps.colour import ChannelShuffle, ColorJitter, Erase, HsvJitter
from explorer.steps.geometry import (
    Affine,
    Crop,
    Flip,
    Pad,
    RandomResizedCrop,
    Resize,
    ResizeShorter,
)
from explorer.steps.mixing import CopyPaste, CutMix, MixUp, Mosaic
from explorer.steps.output import Normalize
from explorer.steps.spec import Spec

_TASKS = {name: name for name in ("detect", "segment", "pose", "obb", "classify")}
_DEFAULTS = {
    **{"hsv_h": 0.015, "hsv_s": 0.7, "hsv_v": 0.4, "translate": 0.1, "scale": 0.5},
    **{"fliplr": 0.5, "mosaic": 1, "erasing": 0.4, "epochs": 100, "close_mosaic": 10},
}
# Each task reads some of these, and Ultralytics ignores the rest for it.
_AUGMENTATION = (
    "hsv_h hsv_s hsv_v degrees translate scale shear perspective flipud fliplr bgr mosaic mixup "
    "cutmix copy_paste copy_paste_mode auto_augment erasing close_mosaic epochs time rect"
)
# Settings of the model, the loss, the optimiser, logging, prediction and export.
_NOT_ABOUT_DATA = (
    "mode model data patience save save_period cache device workers project name exist_ok "
    "pretrained cls_remap optimizer verbose deterministic cos_lr resume amp profile freeze compile "
    "channels_last overlap_mask mask_ratio dropout val split save_json save_hybrid conf iou "
    "max_det half quantize dnn plots end2end nms source vid_stride stream_buffer visualize augment "
    "agnostic_nms retina_masks embed show save_frames save_txt save_conf save_crop show_labels "
    "show_conf show_boxes boxes line_width format keras optimize int8 dynamic simplify opset "
    "workspace lr0 lrf momentum weight_decay warmup_epochs warmup_momentum warmup_bias_lr "
    "distill_model dis box cls cls_pw dfl pose kobj rle angle dlog dgrad dlam nbs label_smoothing "
    "obj obj_pw iou_t anchor_t anchors fl_gamma cfg tracker save_dir"
)
# Settings that change the data and that no step stands for: their idle value, and what to do.
_LEFT_TO_THE_USER = {
    "classes": (None, "choose the classes in the dataset"),
    "crop_fraction": (1, "change ResizeShorter"),
    "fraction": (1, "choose the samples in the dataset"),
    "multi_scale": (0, "resize whole batches in the training loop"),
    "single_cls": (False, "merge the classes in the dataset"),
}


class _Hyperparameters(Arguments):
    def amount(self, name: str) -> float:
        """A number that is not negative, or else Ultralytics' default."""
        if (value := self.number(name, _DEFAULTS.get(name, 0))) < 0:
            raise self.unfit(name, value, "a number of at least 0")
        return value

    def share(self, name: str) -> float:
        if (value := self.amount(name)) > 1:
            raise self.unfit(name, value, "a number from 0 to 1")
        return value

    def note(self, difference: str) -> None:
        self.state.notes.append(difference)  # each note starts with its hyperparameter


def import_ultralytics(cls: type[Spec], source: Any, skip_unknown: bool = False) -> Spec:
    state = ImportState()

    def read_steps() -> list[Step]:
        saved = read_saved(source) if isinstance(source, str | os.PathLike) else source
        if isinstance(saved, SimpleNamespace):  # as a trainer holds them
            saved = vars(saved)
        if not isinstance(saved, Mapping):
            raise ExplorerError(
                f"{describe_source(source)} holds no hyperparameters. Give a run's args.yaml, or a "
                'dict such as {"imgsz": 320, "mosaic": 0.5}.'
            )
        args = _Hyperparameters("Ultralytics", saved, state)
        with translating(args):
            return _translate(args)

    return assemble(cls, "Ultralytics", source, read_steps, state, skip_unknown)


def _translate(args: _Hyperparameters) -> list[Step]:
    task = args.exact_choice("task", _TASKS, "detect")
    size = 32 * math.ceil(args.span("imgsz", 640)[1] / 32)  # a multiple of the largest stride
    steps = _classification(args, size) if task == "classify" else _detection(args, size, task)
    if (batch := args.number("batch", 16)) < 1:
        args.note(f"batch={batch:g} asks for a size that fits the GPU, and became 16")
    args.state.settings.update(batch_size=batch if batch >= 1 else 16, seed=args.number("seed", 0))
    for name, (idle, remedy) in _LEFT_TO_THE_USER.items():
        if (value := args.get(name, idle)) != idle:
            args.note(f"{name}={value!r:.40} is ignored: {remedy}")
    if args.get("augmentations"):
        args.state.unknown.append("augmentations")
    args.get(f"{_AUGMENTATION} {_NOT_ABOUT_DATA}")
    if {"mode", "model", "save_dir"} <= args.saved.keys():
        # Ultralytics wrote this file, so another key is a later release's, and no typing error.
        for name, value in args.unread().items():
            args.note(f"{name}={value!r:.40} is ignored")
    else:
        args.state.unknown += map(str, args.unread())
    return [*steps, Normalize()]


def _flip(args: _Hyperparameters) -> list[Step]:
    chances = args.share("fliplr"), args.share("flipud")
    return [Flip(*chances)] if any(chances) else []


def _classification(args: _Hyperparameters, size: int) -> list[Step]:
    areas = max(tidy(1 - args.share("scale")), 0.0001), 1
    steps = [RandomResizedCrop(size, size, areas, antialias=True, when="train"), *_flip(args)]
    policy = args.get("auto_augment") if "auto_augment" in args.saved else "randaugment"
    if policy == "randaugment":
        steps.append(RandAugment(2, 9))
    elif policy and policy != "None":
        args.state.unknown.append(f"auto_augment={policy}")
    else:
        value, hue = args.share("hsv_v"), args.share("hsv_h")
        steps.append(ColorJitter(value, value, args.share("hsv_s"), hue, order="random"))
    if erasing := args.share("erasing"):
        steps.append(Erase(probability=erasing))
    resize = ResizeShorter(size, antialias=True, when="eval")
    return [*steps, resize, Crop(size, size, "center", when="eval")]


def _both_ways(most: float) -> Range:
    return 0 - most, most


def _warps(args: _Hyperparameters, size: int) -> list[Step]:
    if isinstance(args.get("scale"), list):
        low, high = args.span("scale")
    else:
        low, high = tidy(1 - args.share("scale")), tidy(1 + args.share("scale"))
    shear = _both_ways(args.amount("shear"))
    affine = Affine(
        _both_ways(args.amount("degrees")),
        (max(low, 0.01), high),
        shear,
        _both_ways(args.share("translate")),
        shear_y=shear,
        shear_last=any(shear),
        height=size,
        width=size,
    )
    if not (perspective := args.share("perspective")):
        return [affine]
    args.note("perspective became a step whose corners move about as far")
    return [affine, perspective_both_ways(0.2 * perspective * size)]


def _mixing(args: _Hyperparameters, task: str, until: int | None) -> list[Step]:
    steps: list[Step] = []
    if (share := args.share("copy_paste")) and task == "segment":
        args.note("copy_paste takes objects from another sample, whatever they cover")
        steps.append(CopyPaste(share, needs_masks=True, until_epoch=until))
    elif share:
        args.note(f"copy_paste is left out: it needs outlines, and {task} has no object masks")
    if args.get("rect"):
        return steps
    if mixup := args.share("mixup"):
        steps.append(MixUp(32, probability=mixup, until_epoch=until))
    if cutmix := args.share("cutmix"):
        args.note("cutmix may cover objects, where Ultralytics looks for a free area")
        steps.append(CutMix(1, overhang=True, probability=cutmix, until_epoch=until))
    return steps


def _detection(args: _Hyperparameters, size: int, task: str) -> list[Step]:
    args.state.settings.update(
        resample_once=True,
        fill=114,
        min_visibility=0.01 if task in ("segment", "obb") else 0.1,
        min_size=2,
        filter_boxes="train",
        drop_flags=("crowd",),
        box_format="rel_center_xywh",
        corners_format="xywhr" if task == "obb" else "xy",
    )
    closing = args.amount("close_mosaic")
    until = int(max(args.amount("epochs") - closing, 0)) if closing else None
    if closing and args.get("time"):
        args.note(f"time is ignored, so mixing ends at epoch {until}")
    steps: list[Step] = [Resize(size, size, fit="inside")]
    if args.get("rect"):
        args.note("rect switches mosaic, mixup and cutmix off, but batches stay square")
    elif mosaic := args.share("mosaic"):
        options: dict[str, Any] = {"alone": "keep", "probability": mosaic, "until_epoch": until}
        steps.append(Mosaic(2 * size, 2 * size, (0.5, 0.5), (0.25, 0.75), **options))
    steps += [*_warps(args, size), *_mixing(args, task, until)]
    hue, saturation, value = (_both_ways(args.share(f"hsv_{name}")) for name in "hsv")
    if any((*hue, *saturation, *value)):
        steps.append(HsvJitter(hue, saturation, value))
    steps += _flip(args)
    if bgr := args.share("bgr"):
        args.note("bgr shuffles the channels, where Ultralytics reverses them")
        steps.append(ChannelShuffle(bgr))
    return [*steps, Pad(size, size, when="eval")]
