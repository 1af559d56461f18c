"""Other names for the steps: Albumentations', torchvision's, Keras's, and everyday words."""

from __future__ import annotations

from typing import Any

from explorer.steps import STEP_TYPES, Step

_STILL = {"rotation": (0, 0), "scale": (1, 1)}
_NO_JITTER = {"brightness": 0, "contrast": 0, "saturation": 0, "hue": 0}
_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
# The step, its names, and the settings in which they differ from its example. The search ignores
# case and spaces, and finds parts of a name, so RandomRotation also serves for "rotation".
_ALIASES: list[tuple[str, str, dict[str, Any]]] = [
    ("Resize", "Resizing, stretch", {}),
    ("Resize", "letterbox, resize with pad, pad to aspect ratio", {"fit": "pad"}),
    ("Resize", "LongestMaxSize, longest side, fit inside", {"fit": "inside"}),
    ("Resize", "crop to aspect ratio", {"fit": "crop"}),
    ("ResizeShorter", "SmallestMaxSize, shortest side", {}),
    (
        "ResizeShorter",
        "RandomShortestSize, RandomResize, multi-scale",
        {"size": 480, "largest": 800},
    ),
    ("Shrink", "downsize, max size", {}),
    ("RandomScale", "RandomHeight", {"low": 1, "high": 1, "scale_y": (0.75, 1.25)}),
    ("RandomScale", "RandomWidth", {"scale_y": (1, 1)}),
    ("Pad", "PadIfNeeded, padding, border", {}),
    ("PadToMultiple", "divisible, divisor, stride", {}),
    ("ZoomOut", "RandomZoomOut, expand", {}),
    ("Crop", "RandomCrop", {}),
    ("Crop", "CenterCrop, centre crop, central crop", {"position": "center"}),
    ("Tiles", "sliding window, patches, SAHI, tiling, slices, chips", {}),
    ("Trim", "RandomCropFromBorders", {"rows": 0, "columns": 0, "share": 0.1}),
    (
        "Trim",
        "BBoxSafeRandomCrop, RandomSizedBBoxSafeCrop",
        {"rows": 0, "columns": 0, "share": 1, "share_of": "margin"},
    ),
    ("RandomResizedCrop", "RandomSizedCrop, RandomCropAndResize, Inception crop", {}),
    ("ScaleJitter", "JitteredResize, large scale jitter, LSJ", {}),
    ("BoxCrop", "AtLeastOneBBoxRandomCrop", {}),
    ("ClassCrop", "CropNonEmptyMaskIfExists, cat_max_ratio", {}),
    ("IoUCrop", "RandomIoUCrop, MinIoURandomCrop, SSD crop", {}),
    ("Flip", "HorizontalFlip, RandomHorizontalFlip, mirror, hflip, fliplr, flip left right", {}),
    (
        "Flip",
        "VerticalFlip, RandomVerticalFlip, upside down, vflip, flipud, flip up down",
        {"horizontal": 0, "vertical": 0.5},
    ),
    ("Flip", "RandomFlip", {"vertical": 0.5}),
    ("Rotate90", "RandomRotate90, rot90, quarter turn", {}),
    ("Affine", "RandomAffine", {}),
    ("Affine", "Rotate, rotation, RandomRotation, tilt", {"scale": (1, 1)}),
    ("Affine", "SafeRotate", {"scale": (1, 1), "keep_whole": True}),
    ("Affine", "translate, shift, move, RandomTranslation", {**_STILL, "translation": (-0.1, 0.1)}),
    ("Affine", "shear, skew, RandomShear", {**_STILL, "shear": (-10, 10)}),
    ("Affine", "zoom, RandomZoom", {**_STILL, "scale": (0.8, 1.2)}),
    ("Affine", "ShiftScaleRotate", {"translation": (-0.0625, 0.0625)}),
    ("Perspective", "RandomPerspective, homography, keystone", {}),
    ("Elastic", "ElasticTransform, RandomElasticTransform, PiecewiseAffine, deform", {}),
    ("Elastic", "GridDistortion", {"mode": "grid"}),
    ("Elastic", "OpticalDistortion, lens, barrel, fisheye", {"mode": "lens"}),
    ("Gamma", "RandomGamma, RandomToneCurve, exposure", {}),
    ("ColorJitter", "RandomColorJitter, colour jitter", {}),
    ("ColorJitter", "RandomPhotometricDistort", {"order": "random", "each": 0.5}),
    ("ColorJitter", "saturation, RandomSaturation", {**_NO_JITTER, "saturation": 0.3}),
    ("ColorJitter", "hue, RandomHue", {**_NO_JITTER, "hue": 0.05}),
    ("BrightnessContrast", "RandomBrightnessContrast", {}),
    ("BrightnessContrast", "brightness, RandomBrightness, darken, lighten", {"contrast": (0, 0)}),
    ("BrightnessContrast", "contrast, RandomContrast", {"brightness": (0, 0), "pivot": "mean"}),
    (
        "BrightnessContrast",
        "RGBShift, RandomChannelShift, tint",
        {"brightness": (-0.08, 0.08), "contrast": (0, 0), "per_channel": True},
    ),
    ("BrightnessContrast", "MultiplicativeNoise", {"brightness": (0, 0), "contrast": (-0.1, 0.1)}),
    ("HsvJitter", "HueSaturationValue", {}),
    ("ChannelShuffle", "RandomChannelPermutation, swap channels", {}),
    ("Grayscale", "greyscale, ToGray, RandomGrayscale, black and white, monochrome", {}),
    ("Grayscale", "RandomColorDegeneration, desaturate", {"strength": (0, 1)}),
    ("GaussianBlur", "Blur, RandomGaussianBlur, AdvancedBlur, Defocus, smooth", {}),
    ("GaussianBlur", "box blur, average blur", {"flat": True, "size": (3, 7)}),
    ("GaussianNoise", "noise, GaussNoise, ISONoise, grain", {}),
    ("JpegQuality", "JPEG, ImageCompression, JpegCompression, RandomJpegQuality, artifacts", {}),
    ("Sharpen", "RandomAdjustSharpness, RandomSharpness, UnsharpMask", {}),
    ("Erase", "Erasing, RandomErasing, occlusion", {}),
    ("Erase", "Cutout, RandomCutout", {"scale": (0.1, 0.1), "ratio": (1, 1)}),
    ("Erase", "CoarseDropout, dropout", {"scale": (0.005, 0.02), "holes": (1, 8)}),
    ("Solarize", "RandomSolarize, Solarization, solarise", {}),
    ("Posterize", "RandomPosterize, RandomPosterization, posterise, bit depth", {}),
    ("Invert", "InvertImg, RandomInvert, negative", {}),
    ("AutoContrast", "RandomAutocontrast", {}),
    ("Equalize", "RandomEqualize, histogram equalization, equalise", {}),
    ("CLAHE", "ContrastLimitedAdaptiveHistogramEqualization, local contrast", {}),
    ("OneOf", "RandomChoice, OneOrOther", {}),
    ("Sequence", "Compose, Sequential, group", {}),
    ("Sequence", "RandomApply, sometimes", {"probability": 0.5}),
    ("Views", "multi-crop, two crops, contrastive, SimCLR, DINO", {}),
    ("TrivialAugment", "TrivialAugmentWide", {}),
    ("CopyPaste", "SimpleCopyPaste", {}),
    ("Normalize", "Normalization, normalise", {}),
    ("Normalize", "ImageNet mean and std", _IMAGENET),
    (
        "Normalize",
        "Rescaling, ToFloat, ToTensor, ToTensorV2, ToDtype, divide by 255",
        {"mean": 0, "std": 1},
    ),
    ("GroupNormalize", "per image standardization, standardize", {}),
    ("RemapLabels", "label map, merge classes, train ids", {}),
]


def aliases_of(step_type: type[Step]) -> dict[str, dict[str, Any]]:
    """Returns the step's other names, each with the settings that it stands for."""
    return {
        alias: settings
        for name, aliases, settings in _ALIASES
        if STEP_TYPES[name] is step_type
        for alias in aliases.split(", ")
    }
