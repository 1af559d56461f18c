CONFIG = {
    "format": "augmentation-explorer-pipeline",
    "version": 1,
    "steps": [
        {
            "type": "RemapLabels", "mapping": {"0": 0, "1": 1}, "default": None,
            "when": "always", "enabled": True, "key": "remap_labels",
        },
        {
            "type": "Resize", "height": 512, "width": 512, "fit": "stretch",
            "align": "center", "interpolation": "bilinear", "antialias": False,
            "when": "always", "enabled": True, "key": "resize",
        },
        {
            "type": "ResizeShorter", "size": 512, "max_longer": None, "when": "always",
            "enabled": True, "key": "resize_shorter", "interpolation": "bilinear",
            "antialias": False,
        },
        {
            "type": "RandomScale", "low": 0.75, "high": 1.25, "min_side": None,
            "when": "always", "enabled": True, "key": "random_scale",
            "interpolation": "bilinear", "antialias": False, "probability": 1.0,
        },
        {
            "type": "Pad", "height": 640, "width": 640, "align": "center",
            "when": "always", "enabled": True, "key": "pad",
        },
        {
            "type": "PadToMultiple", "n": 32, "when": "always", "enabled": True,
            "key": "pad_to_multiple", "align": "center",
        },
        {
            "type": "Crop", "height": 256, "width": 256, "position": "random",
            "when": "always", "enabled": True, "key": "crop",
        },
        {
            "type": "Trim", "rows": 16, "columns": 16, "when": "always",
            "enabled": True, "key": "trim", "probability": 1.0,
        },
        {
            "type": "RandomResizedCrop", "height": 224, "width": 224,
            "scale": [0.08, 1.0], "ratio": [0.75, 1.3333333333333333], "when": "always",
            "enabled": True, "key": "random_resized_crop", "interpolation": "bilinear",
            "antialias": False,
        },
        {
            "type": "ScaleJitter", "height": 512, "width": 512, "low": 0.1, "high": 2.0,
            "when": "always", "enabled": True, "key": "scale_jitter",
            "interpolation": "bilinear", "antialias": False,
        },
        {
            "type": "BoxCrop", "height": 256, "width": 256, "min_visibility": 0.5,
            "when": "always", "enabled": True, "key": "box_crop",
        },
        {
            "type": "ClassCrop", "height": 256, "width": 256, "max_share": 0.75,
            "when": "always", "enabled": True, "key": "class_crop",
        },
        {
            "type": "Flip", "horizontal": 0.5, "vertical": 0.0, "when": "train",
            "enabled": True, "key": "flip",
        },
        {
            "type": "Rotate90", "turns": [0, 3], "when": "train", "enabled": True,
            "key": "rotate90", "probability": 1.0,
        },
        {
            "type": "Affine", "rotation": [-15.0, 15.0], "scale": [0.9, 1.1],
            "shear": [0.0, 0.0], "translation": [0.0, 0.0], "box_rule": "corners",
            "interpolation": "bilinear", "when": "train", "enabled": True,
            "key": "affine", "probability": 1.0,
        },
        {
            "type": "Mosaic", "height": 640, "width": 640, "scale": [0.6, 1.0],
            "center": [0.3, 0.7], "when": "train", "enabled": True, "key": "mosaic",
            "probability": 1.0,
        },
        {
            "type": "Gamma", "low": 0.8, "high": 1.25, "when": "train", "enabled": True,
            "key": "gamma", "probability": 1.0,
        },
        {
            "type": "BalancedGamma", "spread": 0.1, "when": "train", "enabled": True,
            "key": "balanced_gamma", "probability": 1.0,
        },
        {
            "type": "ColorJitter", "brightness": 0.2, "contrast": 0.2,
            "saturation": 0.2, "hue": 0.05, "when": "train", "enabled": True,
            "key": "color_jitter", "probability": 1.0,
        },
        {
            "type": "Grayscale", "probability": 1.0, "when": "train", "enabled": True,
            "key": "grayscale",
        },
        {
            "type": "GaussianBlur", "low": 0.1, "high": 2.0, "when": "train",
            "enabled": True, "key": "gaussian_blur", "probability": 1.0,
        },
        {
            "type": "GaussianNoise", "low": 0.0, "high": 12.0, "when": "train",
            "enabled": True, "key": "gaussian_noise", "probability": 1.0,
        },
        {
            "type": "JpegQuality", "low": 30, "high": 95, "when": "train",
            "enabled": True, "key": "jpeg_quality", "probability": 1.0,
        },
        {
            "type": "Erase", "scale": [0.02, 0.33], "ratio": [0.3, 3.3], "value": 0,
            "when": "train", "enabled": True, "key": "erase", "probability": 1.0,
        },
        {
            "type": "OneOf",
            "steps": [
                {
                    "type": "GaussianBlur", "low": 0.1, "high": 2.0, "when": "train",
                    "enabled": True, "key": "gaussian_blur", "probability": 1.0,
                },
                {
                    "type": "GaussianNoise", "low": 0.0, "high": 12.0, "when": "train",
                    "enabled": True, "key": "gaussian_noise", "probability": 1.0,
                },
            ], "when": "train", "enabled": True, "key": "one_of", "probability": 1.0,
        },
        {
            "type": "MixUp", "alpha": 0.2, "when": "train", "enabled": True,
            "key": "mix_up", "probability": 1.0,
        },
        {
            "type": "CutMix", "alpha": 1.0, "when": "train", "enabled": True,
            "key": "cut_mix", "probability": 1.0,
        },
        {
            "type": "Normalize", "mean": 0.0, "std": 1.0, "when": "always",
            "enabled": True, "key": "normalize",
        },
        {
            "type": "GroupNormalize", "groups": 1, "channels_per_group": None,
            "epsilon": 1e-05, "when": "always", "enabled": True,
            "key": "group_normalize",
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
        scene = remap_labels(scene, mapping={0: 0, 1: 1})
        scene = resize(scene, height=512, width=512)
        scene = resize_shorter(scene, size=512)
        scene = random_scale(scene, draws.of("random_scale"), low=0.75, high=1.25)
        scene = pad(scene, height=640, width=640)
        scene = pad_to_multiple(scene, n=32)
        scene = crop(scene, draws.of("crop"), height=256, width=256)
        scene = trim(scene, draws.of("trim"), rows=16, columns=16)
        scene = random_resized_crop(
            scene,
            draws.of("random_resized_crop"),
            height=224,
            width=224,
            scale=(0.08, 1.0),
            ratio=(0.75, 1.3333333333333333),
        )
        scene = scale_jitter(
            scene,
            draws.of("scale_jitter"),
            height=512,
            width=512,
            low=0.1,
            high=2.0,
        )
        scene = box_crop(
            scene,
            draws.of("box_crop"),
            height=256,
            width=256,
            min_visibility=0.5,
        )
        scene = class_crop(
            scene,
            draws.of("class_crop"),
            height=256,
            width=256,
            max_share=0.75,
        )
        if training:
            scene = flip(scene, draws.of("flip"), horizontal=0.5)
            scene = rotate90(scene, draws.of("rotate90"), turns=(0, 3))
            scene = affine(
                scene,
                draws.of("affine"),
                rotation=(-15.0, 15.0),
                scale=(0.9, 1.1),
                shear=(0.0, 0.0),
                translation=(0.0, 0.0),
            )
        return scene

    def before_mix_up_2(sample, draws):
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
        picture = render(scene)
        if training:
            picture = gamma(picture, draws.of("gamma"), low=0.8, high=1.25)
            picture = balanced_gamma(picture, draws.of("balanced_gamma"), spread=0.1)
            picture = color_jitter(
                picture,
                draws.of("color_jitter"),
                brightness=0.2,
                contrast=0.2,
                saturation=0.2,
                hue=0.05,
            )
            picture = grayscale(picture, draws.of("grayscale"))
            picture = gaussian_blur(
                picture,
                draws.of("gaussian_blur"),
                low=0.1,
                high=2.0,
            )
            picture = gaussian_noise(
                picture,
                draws.of("gaussian_noise"),
                low=0.0,
                high=12.0,
            )
            picture = jpeg_quality(picture, draws.of("jpeg_quality"), low=30, high=95)
            picture = erase(
                picture,
                draws.of("erase"),
                scale=(0.02, 0.33),
                ratio=(0.3, 3.3),
            )
            picture = one_of(
                picture,
                draws.of("one_of"),
                steps=[
                    lambda picture: gaussian_blur(
                        picture,
                        draws.of("one_of").of("gaussian_blur"),
                        low=0.1,
                        high=2.0,
                    ),
                    lambda picture: gaussian_noise(
                        picture,
                        draws.of("one_of").of("gaussian_noise"),
                        low=0.0,
                        high=12.0,
                    ),
                ],
            )
        return picture

    def before_cut_mix_3(sample, draws):
        picture = before_mix_up_2(sample, draws)
        if training:
            picture = mix_up(
                picture,
                draws.of("mix_up"),
                partners(sample, before_mix_up_2),
                alpha=0.2,
            )
        return picture

    picture = before_cut_mix_3(sample, draws)
    if training:
        picture = cut_mix(
            picture,
            draws.of("cut_mix"),
            partners(sample, before_cut_mix_3),
            alpha=1.0,
        )
    picture = normalize(picture)
    picture = group_normalize(picture, groups=1)
    return finish(picture)
