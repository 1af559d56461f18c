"""Everything that a recipe calls. A step takes a scene, and its draws if it is random."""

# ruff: noqa: F401

from ..core.draws import start_draws
from ..core.finishing import finish
from ..core.grid import tile_draws
from ..core.values import recolour
from ..targets.opening import open_scene
from .choosing import one_of, sequence, views
from .colour import (
    balanced_gamma,
    brightness_contrast,
    channel_shuffle,
    color_jitter,
    gamma,
    gaussian_noise,
    grayscale,
    hsv_jitter,
    jpeg_quality,
)
from .cropping import (
    box_crop,
    class_crop,
    crop,
    cut_tiles,
    iou_crop,
    random_resized_crop,
    scale_jitter,
    trim,
)
from .distorting import elastic, perspective
from .erasing import erase
from .filters import emboss, gaussian_blur, median_blur, motion_blur, sharpen
from .labels import remap_labels
from .mixing import copy_paste, cut_mix, mix_up, mosaic
from .normalizers import group_normalize, normalize
from .own import image_step, warp_step
from .partners import pair_up, with_partners
from .policies import rand_augment, trivial_augment
from .resizing import (
    flip,
    pad,
    pad_to_multiple,
    random_scale,
    resize,
    resize_shorter,
    shrink,
    zoom_out,
)
from .tones import auto_contrast, clahe, equalize, invert, posterize, solarize
from .turning import affine, rotate90
