"""A painted dataset, in which every pixel is known."""

import json

import numpy as np
from PIL import Image

GRAY, RED, BLUE = (128, 128, 128), (220, 30, 30), (30, 30, 220)
HEIGHT, WIDTH = 200, 300
LEFT_BOX, RIGHT_BOX = (20, 40, 80, 120), (240, 150, 290, 190)
TAG = "<img src=x onerror=alert(1)>"
# For each image: (class, colour, xyxy) of its rectangles.
SCENES = {
    "a.png": [(0, RED, LEFT_BOX), (1, BLUE, RIGHT_BOX)],
    "b.png": [(0, RED, (100, 10, 200, 60))],
    "c.png": [(1, BLUE, (257, 101, 259, 103))],
}


def write_painted(folder):
    """As COCO, with the classes "brick" and TAG."""
    folder.mkdir(parents=True)
    images, annotations = [], []
    for number, (name, rectangles) in enumerate(SCENES.items()):
        pixels = np.full((HEIGHT, WIDTH, 3), GRAY, np.uint8)
        for label, colour, (x0, y0, x1, y1) in rectangles:
            pixels[y0:y1, x0:x1] = colour
            annotations.append(
                {
                    "id": len(annotations),
                    "image_id": number,
                    "category_id": label,
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                    "segmentation": [[x0, y0, x1, y0, x1, y1, x0, y1]],
                }
            )
        Image.fromarray(pixels).save(folder / name)
        images.append({"id": number, "file_name": name, "height": HEIGHT, "width": WIDTH})
    categories = [{"id": 0, "name": "brick"}, {"id": 1, "name": TAG}]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(content))
    return folder


def gamma(level, exponent):
    return 255 * (level / 255) ** exponent
