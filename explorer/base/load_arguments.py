"""The arguments of `load`, in one table for its checks, its notes, the command line and the app.

Nothing heavy is imported here, so that `--help` is instant.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

_LAYOUTS = ("xyxy", "xywh", "yxyx", "center_xywh")
BOX_FORMATS = (*_LAYOUTS, *(f"rel_{layout}" for layout in _LAYOUTS))
FORMATS = (
    "coco",
    "voc",
    "yolo",
    "labelme",
    "csv",
    "tfrecord",
    "cvat",
    "label_studio",
    "createml",
    "via",
    "supervisely",
    "dota",
    "kitti",
    "run_lengths",
    "table",
    "npz",
    "cityscapes",
    "oxford_pets",
    "image_mask_pairs",
    "class_folders",
    "images",
)

# choice: one of the listed values. path: a folder or a glob. names: a list, or a file of them.
Takes = Literal["choice", "path", "names", "number", "text", "mapping"]


@dataclass(frozen=True)
class LoadArgument:
    title: str
    takes: Takes
    does: str  # continues "name= ..."
    # Values that have a fixed meaning, each with words that continue "name=value ...", or none.
    values: Mapping[str | bool, str] = field(default_factory=dict)
    for_files: bool = True


LOAD_ARGUMENTS = {
    "format": LoadArgument(
        "Format",
        "choice",
        "names the format to read",
        {**dict.fromkeys(FORMATS, ""), "images": "opens every image, without annotations"},
    ),
    "split": LoadArgument("Split", "text", "takes one split only"),
    "box_format": LoadArgument(
        "Box format", "choice", "says how the boxes are written", dict.fromkeys(BOX_FORMATS, "")
    ),
    "images": LoadArgument("Images", "path", "says where the images are"),
    "masks": LoadArgument("Masks", "path", "says where the masks are", {False: "leaves masks out"}),
    "classes": LoadArgument(
        "Classes", "names", "gives the class names in the order of labels, or an earlier export"
    ),
    "label": LoadArgument(
        "Class column",
        "text",
        "names the column, attribute or control that holds the classes or labels",
        {False: "gives a table's boxes one class"},
    ),
    "label_form": LoadArgument(
        "Image labels",
        "choice",
        "says what a whole image's label is",
        {
            "class": "reads it as one class",
            "classes": "reads it as several classes",
            "number": "reads it as a number",
        },
    ),
    "uncertain": LoadArgument(
        "-1 in labels",
        "choice",
        "says what -1 means in columns of 0 and 1",
        {
            "negative": "reads it as 0",
            "positive": "reads it as 1",
            "unlabelled": "sets its image aside as unlabelled",
        },
    ),
    "object_masks": LoadArgument(
        "Object masks",
        "choice",
        "gives each object a mask of its own",
        {True: "gives each object a mask of its own", False: "leaves object masks out"},
    ),
    "keypoints": LoadArgument(
        "Keypoints",
        "text",
        "gives the count of keypoints in a YOLO row and the numbers for each, such as 17,3",
        {False: "leaves keypoints out"},
    ),
    "flip_pairs": LoadArgument(
        "Mirrored keypoints", "text", "names those that a mirror exchanges, such as 1-2,3-4 or none"
    ),
    "maps": LoadArgument(
        "Maps",
        "mapping",
        "says where each image's maps are, such as depth=GLOB",
        {False: "leaves maps out"},
    ),
    "paired": LoadArgument(
        "Paired images",
        "mapping",
        "says where each image's pair is, such as target=GLOB",
        {False: "leaves paired images out"},
    ),
    "flow": LoadArgument("Optical flow", "path", "says where each image's .flo or .npy file is"),
    "bands": LoadArgument(
        "Bands",
        "text",
        "keeps these bands with their values, such as 3,2,1",
        {"all": "keeps every band, with its values"},
    ),
    "value_range": LoadArgument(
        "Value range", "text", "keeps the values, and gives those of black and white, as low,high"
    ),
    "run_order": LoadArgument(
        "Run-length order",
        "choice",
        "says which way a table's run lengths count pixels",
        {"columns": "counts down the columns", "rows": "counts along the rows"},
    ),
    "mask_classes": LoadArgument("Mask classes", "names", "names the masks' ids or colours"),
    "mask_kind": LoadArgument(
        "Mask ids",
        "choice",
        "says what a mask's ids stand for",
        {"class": "gives an id for each class", "instance": "gives an id for each object"},
    ),
    "mask_255": LoadArgument(
        "255 in masks",
        "choice",
        "says what 255 in a mask means",
        {
            "foreground": "makes the masks binary",
            "ignore": "keeps the stored ids and ignores 255",
            "class": "keeps 255 as a class",
        },
    ),
    "voc_offset": LoadArgument(
        "Coordinates from 1",
        "choice",
        "says which coordinates count from 1",
        {
            "none": "takes coordinates as written",
            "minima": "subtracts 1 from xmin and ymin",
            "all": "subtracts 1 from all four coordinates",
        },
    ),
    "declared_size": LoadArgument(
        "Declared sizes",
        "choice",
        "says what it means that annotations declare another size than their image has",
        {
            "rescale": "scales the annotations from that size to the image",
            "ignore": "takes the coordinates as written",
        },
    ),
    "yolo_rows": LoadArgument(
        "Long YOLO rows",
        "choice",
        "says what YOLO rows of more than five coordinates are",
        {
            "polygons": "reads them as outlines",
            "oriented": "reads them as the corners of oriented boxes",
            "keypoints": "reads them as a box with keypoints",
            "boxes": "reads them as a box with a confidence and a track id",
        },
    ),
    "white_level": LoadArgument(
        "White level", "number", "sets the 16-bit or float value that becomes 255"
    ),
    "decimal": LoadArgument(
        "Decimal mark",
        "choice",
        "gives a table's decimal mark",
        {".": "reads 1,250 as 1250", ",": "reads 1,250 as 1.25"},
    ),
    "encoding": LoadArgument(
        "Text encoding", "text", "names the text files' encoding, such as cp1251 or shift_jis"
    ),
    "limit": LoadArgument("Samples", "number", "sets how many are taken", for_files=False),
    "layout": LoadArgument("Parts", "mapping", "names the parts", for_files=False),
}
FILE_ARGUMENTS = {name: each for name, each in LOAD_ARGUMENTS.items() if each.for_files}
