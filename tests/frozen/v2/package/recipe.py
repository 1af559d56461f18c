"""The recipe: a line for each step. It is yours to edit.

Lines can be moved, and `ops` has the other steps. A colour change of your own is one line:

    scene = ops.recolour(scene, lambda image: tf.image.random_brightness(image, 20))
"""

import json
from pathlib import Path

import tensorflow as tf

from .runtime import ops

# The settings. The steps in it are only a record, from which the explorer opens this again.
CONFIG = json.loads(Path(__file__).with_name("pipeline.json").read_bytes())


@tf.autograph.experimental.do_not_convert
def augment(sample, *, seed, epoch, index, training=True):
    """Augments one sample; equal seed, epoch and index give equal draws.

    `sample` is a dict with `image` (HxWx3, 0-255) and, where there are any, `boxes`
    (Nx4 xyxy in pixels), `labels`, `mask` (HxW) and `label`. So is the result.
    """
    draws = ops.start_draws(seed, epoch, index, training)
    scene = ops.open_scene(sample, CONFIG, flip_pairs=(), zooms={"target": 2})
    scene = ops.resize(scene, height=24, width=32)
    if training:
        scene = ops.flip(scene, draws.of("flip"), horizontal=0.5)
    return ops.finish(scene)
