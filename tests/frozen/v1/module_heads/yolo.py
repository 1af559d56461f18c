CONFIG = {
    "format": "augmentation-explorer-pipeline",
    "version": 1,
    "steps": [
        {
            "type": "Mosaic", "height": 640, "width": 640, "scale": [0.6, 1.0],
            "center": [0.3, 0.7], "when": "train", "enabled": True, "key": "mosaic",
            "probability": 1.0,
        },
        {
            "type": "Affine", "rotation": [0.0, 0.0], "scale": [0.5, 1.5],
            "shear": [0.0, 0.0], "translation": [-0.1, 0.1], "box_rule": "corners",
            "interpolation": "bilinear", "when": "train", "enabled": True,
            "key": "affine", "probability": 1.0,
        },
        {
            "type": "Flip", "horizontal": 0.5, "vertical": 0.0, "when": "train",
            "enabled": True, "key": "flip",
        },
        {
            "type": "Resize", "height": 640, "width": 640, "fit": "pad",
            "align": "center", "interpolation": "bilinear", "antialias": False,
            "when": "eval", "enabled": True, "key": "resize",
        },
        {
            "type": "ColorJitter", "brightness": 0.4, "contrast": 0.0,
            "saturation": 0.7, "hue": 0.015, "when": "train", "enabled": True,
            "key": "color_jitter", "probability": 1.0,
        },
        {
            "type": "Normalize", "mean": 0.0, "std": 1.0, "when": "always",
            "enabled": True, "key": "normalize",
        },
    ],
    "precision": "float32",
    "fill": 114,
    "ignore_id": None,
    "min_visibility": 0.1,
    "min_size": 2.0,
    "drop_flags": [],
    "max_boxes": None,
    "box_format": "rel_center_xywh",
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

    def before_mosaic(sample, draws):
        scene = open_scene(sample, CONFIG)
        return scene

    scene = before_mosaic(sample, draws)
    if training:
        scene = mosaic(
            scene,
            draws.of("mosaic"),
            partners(sample, before_mosaic),
            height=640,
            width=640,
            scale=(0.6, 1.0),
            center=(0.3, 0.7),
        )
        scene = affine(
            scene,
            draws.of("affine"),
            rotation=(0.0, 0.0),
            scale=(0.5, 1.5),
            shear=(0.0, 0.0),
            translation=(-0.1, 0.1),
        )
        scene = flip(scene, draws.of("flip"), horizontal=0.5)
    if not training:
        scene = resize(scene, height=640, width=640, fit="pad")
    picture = render(scene)
    if training:
        picture = color_jitter(
            picture,
            draws.of("color_jitter"),
            brightness=0.4,
            contrast=0.0,
            saturation=0.7,
            hue=0.015,
        )
    picture = normalize(picture)
    return finish(picture)
