"""Time and peak memory to a large COCO set's first picture, against pycocotools on the same JSON.

    python benchmarks/loading.py [--images 118000] [--boxes-only] [--folder DIR] [--against DIR]
    python benchmarks/loading.py --formats [NAME ...] [--images 100000] [--folder DIR]

The second form loads Create ML, VIA, Supervisely and NPZ, each against a tenth of its samples.

Every measurement runs in a fresh process, after its imports. Ours starts TensorFlow and decodes
one unrelated picture first, so TensorFlow's own share is in neither figure. The files are in
the page cache. Linux only.
"""

from __future__ import annotations

import argparse
import base64
import contextlib
import io
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

ANNOTATIONS_PER_IMAGE = 860_000 / 118_000
HEIGHT, WIDTH = 480, 640
JSON_NAME = "annotations/instances_train.json"


def _annotation(random: np.random.Generator, id: int, images: int, outlines: bool) -> dict:
    size = random.uniform(8, 200, 2)
    corner = random.uniform(0, [WIDTH, HEIGHT] - size)
    entry = {
        "id": id,
        "image_id": int(random.integers(images)),
        "category_id": int(random.integers(1, 81)),
        "bbox": np.round([*corner, *size], 2).tolist(),
        "area": float(size.prod()),
        "iscrowd": 0,
    }
    if outlines:  # about 24 points each, which makes the file about as large as train2017's
        angles = np.linspace(0, 2 * np.pi, random.integers(8, 41), endpoint=False)
        points = corner + size / 2 * (1 + np.stack([np.cos(angles), np.sin(angles)], axis=1))
        entry["segmentation"] = [points.round(2).ravel().tolist()]
    return entry


def generate(folder: Path, images: int, outlines: bool) -> None:
    """Each image is a file of its own, though all hold the same plain picture."""
    entries = [
        {"id": id, "file_name": name, "height": HEIGHT, "width": WIDTH}
        for id, name in enumerate(_write_images(folder / "train", images))
    ]
    (folder / "annotations").mkdir()
    categories = [{"id": id, "name": f"class {id}"} for id in range(1, 81)]
    random = np.random.default_rng(0)
    with (folder / JSON_NAME).open("w") as out:
        out.write(json.dumps({"images": entries, "categories": categories})[:-1])
        for id in range(round(images * ANNOTATIONS_PER_IMAGE)):
            out.write(", " if id else ', "annotations": [')
            out.write(json.dumps(_annotation(random, id, images, outlines)))
        out.write("]}")


def _write_images(folder: Path, images: int) -> list[str]:
    picture = io.BytesIO()
    Image.new("RGB", (WIDTH, HEIGHT), "gray").save(picture, "JPEG", optimize=True)
    folder.mkdir(parents=True)
    names = [f"{id:012}.jpg" for id in range(images)]
    for name in names:
        (folder / name).write_bytes(picture.getvalue())
    return names


def _objects(random: np.random.Generator) -> list[tuple[str, list[int]]]:
    """Seven classes and boxes, as x, y, width, height."""
    boxes = random.integers(8, 200, (7, 4)).tolist()
    return [
        (f"class {id}", box) for id, box in zip(random.integers(80, size=7), boxes, strict=True)
    ]


def write_createml(folder: Path, images: int) -> None:
    random, entries = np.random.default_rng(0), []
    for name in _write_images(folder, images):
        annotations = [
            {
                "label": label,
                "coordinates": {"x": x + w / 2, "y": y + h / 2, "width": w, "height": h},
            }
            for label, (x, y, w, h) in _objects(random)
        ]
        entries.append({"image": name, "annotations": annotations})
    (folder / "annotations.json").write_text(json.dumps(entries))


def write_via(folder: Path, images: int) -> None:
    random, entries = np.random.default_rng(0), {}
    for name in _write_images(folder, images):
        regions = [
            {
                "shape_attributes": {
                    "name": "polygon",
                    "all_points_x": [x, x + w, x + w],
                    "all_points_y": [y, y, y + h],
                },
                "region_attributes": {"label": label},
            }
            for label, (x, y, w, h) in _objects(random)
        ]
        entries[name] = {"filename": name, "regions": regions, "file_attributes": {}}
    (folder / "project.json").write_text(json.dumps({"_via_img_metadata": entries}))


def write_supervisely(folder: Path, images: int) -> None:
    """Each image has a bitmap and six polygons."""
    random, names = np.random.default_rng(0), _write_images(folder / "ds/img", images)
    Image.new("1", (100, 100), 1).save(png := io.BytesIO(), "PNG")
    bitmap = {"data": base64.b64encode(zlib.compress(png.getvalue())).decode(), "origin": [9, 9]}
    (folder / "ds/ann").mkdir()
    for name in names:
        objects: list[dict] = [
            {
                "classTitle": label,
                "geometryType": "polygon",
                "points": {"exterior": [[x, y], [x + w, y], [x + w, y + h]], "interior": []},
            }
            for label, (x, y, w, h) in _objects(random)
        ]
        objects[0] = {"classTitle": "class 0", "geometryType": "bitmap", "bitmap": bitmap}
        document = {"tags": [], "size": {"height": HEIGHT, "width": WIDTH}, "objects": objects}
        (folder / f"ds/ann/{name}.json").write_text(json.dumps(document))
    classes = [{"title": f"class {id}", "shape": "any"} for id in range(80)]
    (folder / "meta.json").write_text(json.dumps({"classes": classes, "tags": []}))


def write_npz(folder: Path, images: int) -> None:
    random = np.random.default_rng(0)
    folder.mkdir(parents=True)
    pixels = random.integers(256, size=(images, 28, 28, 3), dtype=np.uint8)
    np.savez_compressed(folder / "set.npz", x_train=pixels, y_train=random.integers(9, size=images))


WRITERS = {
    "createml": write_createml,
    "via": write_via,
    "supervisely": write_supervisely,
    "npz": write_npz,
}


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(reader: str, folder: Path) -> dict[str, float]:
    if reader == "pycocotools":
        from pycocotools.coco import COCO

        def work() -> object:
            with contextlib.redirect_stdout(io.StringIO()):
                return COCO(folder / JSON_NAME)
    else:
        import explorer as ex

        ex.load([ex.Sample(np.zeros((8, 8, 3), np.uint8))])[0]

        def work() -> object:
            data = ex.load(folder)
            return data, data[0]

    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, wall, cpu = _megabytes("VmRSS"), time.perf_counter(), time.process_time()
    result = work()
    figures = {
        "wall s": time.perf_counter() - wall,
        "CPU s": time.process_time() - cpu,
        "peak MB": _megabytes("VmHWM") - before,
    }
    del result
    return figures


def _in_fresh_process(reader: str, folder: Path, checkout: Path | None = None) -> dict[str, float]:
    for path in folder.rglob("*.*"):  # both readers find the files in the page cache
        path.read_bytes()
    command = [sys.executable, __file__, "--measure", reader, "--folder", str(folder)]
    env = {**os.environ, "PYTHONPATH": str(checkout)} if checkout else None
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=env)
    figures = json.loads(done.stdout)
    print(f"{reader:12} {folder.name:18}", *(f"{v:8.1f} {k}" for k, v in figures.items()))
    return figures


def _ratios(title: str, top: dict[str, float], bottom: dict[str, float]) -> None:
    print(f"{title}:", ", ".join(f"{key.split()[0]} {top[key] / bottom[key]:.2f}" for key in top))


def compare(folder: Path, images: int, outlines: bool, checkout: Path | None) -> None:
    kind = "polygons" if outlines else "boxes"
    large, small = folder / f"{kind}-{images}", folder / f"{kind}-{images // 10}"
    for place, count in ((large, images), (small, images // 10)):
        if not place.exists():
            generate(place, count, outlines)
    print(f"{images:,} images; the JSON holds {(large / JSON_NAME).stat().st_size / 1e6:.0f} MB")
    reference = _in_fresh_process("pycocotools", large)
    ours, tenth = _in_fresh_process("explorer", large), _in_fresh_process("explorer", small)
    _ratios("Against pycocotools (target 1.5)", ours, reference)
    _ratios("Against a tenth of the samples (target 12)", ours, tenth)
    if checkout:
        _ratios(f"Against {checkout}", ours, _in_fresh_process("explorer", large, checkout))


def show_growth(folder: Path, images: int, format: str) -> None:
    figures = []
    for count in (images, images // 10):
        if not (place := folder / f"{format}-{count}").exists():
            WRITERS[format](place, count)
        figures.append(_in_fresh_process("explorer", place))
    _ratios(f"{format} against a tenth of the samples (target 12)", *figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=118_000)
    parser.add_argument("--boxes-only", action="store_true", help="leave the polygons out")
    parser.add_argument("--folder", type=Path, help="keep the generated data here")
    parser.add_argument("--against", type=Path, help="another checkout, to compare with too")
    parser.add_argument("--formats", nargs="*", choices=WRITERS, help="these in place of COCO")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure(arguments.measure, arguments.folder)))
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        if arguments.formats is None:
            compare(folder, arguments.images, not arguments.boxes_only, arguments.against)
            return
        for format in arguments.formats or WRITERS:
            show_growth(folder, arguments.images, format)


if __name__ == "__main__":
    main()
