CONFIG = {
    "format": "augmentation-explorer-pipeline",
    "version": 1,
    "steps": [
        {
            "type": "RemapLabels",
            "mapping": {
                "7": 0, "8": 1, "11": 2, "12": 3, "13": 4, "17": 5, "19": 6, "20": 7,
                "21": 8, "22": 9, "23": 10, "24": 11, "25": 12, "26": 13, "27": 14,
                "28": 15, "31": 16, "32": 17, "33": 18,
            }, "default": None, "when": "always", "enabled": True,
            "key": "remap_labels",
        },
        {
            "type": "Flip", "horizontal": 0.5, "vertical": 0.0, "when": "train",
            "enabled": True, "key": "flip",
        },
        {
            "type": "Crop", "height": 512, "width": 512, "position": "random",
            "when": "always", "enabled": True, "key": "crop",
        },
        {
            "type": "BalancedGamma", "spread": 0.1, "when": "train", "enabled": True,
            "key": "balanced_gamma", "probability": 1.0,
        },
    ],
    "precision": "float32",
    "fill": 0,
    "ignore_id": 255,
    "min_visibility": 0.0,
    "min_size": 0.0,
    "drop_flags": [],
    "max_boxes": None,
    "box_format": "xyxy",
    "channels": 3,
    "channels_first": False,
    "fast_jpeg": False,
    "seed": 0,
    "shuffle": True,
    "batch_size": 8,
    "remainder": "keep",
    "repeats": 1,
    "cache": None,
    "layout": "dict",
    "target": None,
    "ragged": False,
    "flags": False,
    "geometry": False,
    "prefetch": None,
    "parallelism": None,
    "skip_errors": False,
}


@tf.autograph.experimental.do_not_convert
def augment(sample, *, seed, epoch, index, training=True):
    """Augments one sample; equal seed, epoch and index give equal draws.

    `sample` is a dict with `image` (HxWx3, 0-255) and, where there are any, `boxes`
    (Nx4 xyxy in pixels), `labels`, `mask` (HxW) and `label`. So is the result.
    """
    draws = start_draws(seed, epoch, index, training)
    scene = open_scene(sample, CONFIG)
    scene = remap_labels(
        scene,
        mapping={
            7: 0, 8: 1, 11: 2, 12: 3, 13: 4, 17: 5, 19: 6, 20: 7, 21: 8, 22: 9, 23: 10,
            24: 11, 25: 12, 26: 13, 27: 14, 28: 15, 31: 16, 32: 17, 33: 18,
        },
    )
    if training:
        scene = flip(scene, draws.of("flip"), horizontal=0.5)
    scene = crop(scene, draws.of("crop"), height=512, width=512)
    picture = render(scene)
    if training:
        picture = balanced_gamma(picture, draws.of("balanced_gamma"), spread=0.1)
    return finish(picture)
