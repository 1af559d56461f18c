CONFIG = {
    "format": "augmentation-explorer-pipeline",
    "version": 1,
    "steps": [
        {
            "type": "RandomResizedCrop", "height": 224, "width": 224,
            "scale": [0.08, 1.0], "ratio": [0.75, 1.3333333333333333], "when": "train",
            "enabled": True, "key": "random_resized_crop", "interpolation": "bilinear",
            "antialias": False,
        },
        {
            "type": "Flip", "horizontal": 0.5, "vertical": 0.0, "when": "train",
            "enabled": True, "key": "flip",
        },
        {
            "type": "Resize", "height": 256, "width": 256, "fit": "stretch",
            "align": "center", "interpolation": "bilinear", "antialias": False,
            "when": "eval", "enabled": True, "key": "resize",
        },
        {
            "type": "Crop", "height": 224, "width": 224, "position": [0.5, 0.5],
            "when": "eval", "enabled": True, "key": "crop",
        },
        {
            "type": "Normalize", "mean": [0.485, 0.456, 0.406],
            "std": [0.229, 0.224, 0.225], "when": "always", "enabled": True,
            "key": "normalize",
        },
    ],
    "precision": "float32",
    "fill": 0,
    "ignore_id": None,
    "min_visibility": 0.0,
    "min_size": 0.0,
    "drop_flags": [],
    "max_boxes": None,
    "box_format": "xyxy",
    "channels": 3,
    "channels_first": True,
    "fast_jpeg": False,
    "seed": 0,
    "shuffle": True,
    "batch_size": 32,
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
    if training:
        scene = random_resized_crop(
            scene,
            draws.of("random_resized_crop"),
            height=224,
            width=224,
            scale=(0.08, 1.0),
            ratio=(0.75, 1.3333333333333333),
        )
        scene = flip(scene, draws.of("flip"), horizontal=0.5)
    if not training:
        scene = resize(scene, height=256, width=256)
        scene = crop(
            scene,
            draws.of("crop"),
            height=224,
            width=224,
            position=(0.5, 0.5),
        )
    picture = render(scene)
    picture = normalize(picture, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
    return finish(picture)
