"""Random little datasets, and writers that save them as each format's own tools do."""

import base64
import csv
import io
import json
from dataclasses import dataclass
from xml.sax.saxutils import escape

import numpy as np
from PIL import Image

CLASSES = ["café au lait", "no", 'say "hi", <b>&', "zebra"]


@dataclass
class Scene:
    stem: str
    split: str
    image: np.ndarray
    boxes: list  # whole pixels, apart from each other
    labels: list

    @property
    def size(self):
        return self.image.shape[1], self.image.shape[0]

    @property
    def objects(self):
        return list(zip(self.boxes, self.labels, strict=True))

    def mask(self):
        ids = np.zeros(self.image.shape[:2], np.uint8)
        for (x0, y0, x1, y1), label in self.objects:
            ids[y0:y1, x0:x1] = label + 1
        return ids


def random_scenes(seed, count=5):
    random = np.random.default_rng(seed)
    scenes = []
    for number in range(count):
        height, width = random.integers(40, 70, 2).tolist()
        boxes = []
        for column in range(4 if number == 0 else random.integers(0, 4)):
            x0, y0 = 10 * column + int(random.integers(3)), int(random.integers(20))
            boxes.append(
                [x0, y0, x0 + int(random.integers(3, 7)), y0 + int(random.integers(3, 20))]
            )
        labels = random.permutation(4)[: len(boxes)].tolist()
        stem = ["plain", "two words", "été [1]", "a.b", "UPPER"][number % 5] + f"_{number}"
        split = "train" if number < count - 2 else "val"
        scenes.append(Scene(stem, split, noise(height, width, random), boxes, labels))
    return scenes


def noise(height=24, width=32, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def put(path, content=None, **options):
    """Writes text, bytes, JSON or an image; by default a 32x24 photograph."""
    path.parent.mkdir(parents=True, exist_ok=True)
    content = noise() if content is None else content
    if isinstance(content, dict | list):
        content = json.dumps(content, ensure_ascii=False, indent=1)
    if isinstance(content, str | bytes):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    else:
        (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(
            path, **options
        )
    return path


def png(pixels):
    out = io.BytesIO()
    Image.fromarray(pixels).save(out, "PNG")
    return out.getvalue()


def blocks(*values, dtype=np.uint8):
    """A 32x24 mask of upright stripes, one for each value or colour."""
    row = np.array(values, dtype)[np.arange(32) * len(values) // 32]
    return np.repeat(row[None], 24, axis=0)


def table(rows):
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(rows)
    return out.getvalue()


def kinds(data):
    return sorted(problem.kind for problem in data.problems)


def _outline(box):
    x0, y0, x1, y1 = box
    return [x0, y0, x1, y0, x1, y1, x0, y1]


def _by_split(scenes):
    return {split: [s for s in scenes if s.split == split] for split in ("train", "val")}


def write_coco(root, scenes):
    categories = [{"id": 3 * i + 1, "name": name} for i, name in enumerate(CLASSES)]
    for split, part in _by_split(scenes).items():
        images, annotations = [], []
        for id, scene in enumerate(part):
            put(root / f"{split}2017/{scene.stem}.png", scene.image)
            width, height = scene.size
            images.append(
                {"id": id, "file_name": f"{scene.stem}.png", "width": width, "height": height}
            )
            for box, label in scene.objects:
                entry = {"id": 1, "image_id": id, "category_id": 3 * label + 1, "iscrowd": 0}
                entry["bbox"] = [*box[:2], box[2] - box[0], box[3] - box[1]]
                annotations.append({**entry, "segmentation": [_outline(box)]})
        document = {"images": images, "annotations": annotations, "categories": categories}
        put(root / f"annotations/instances_{split}2017.json", document)


def voc_xml(objects, size=(32, 24), filename="x.jpg", extra=""):
    lines = [f"<annotation><filename>{escape(filename)}</filename>"]
    lines.append(f"<size><width>{size[0]}</width><height>{size[1]}</height></size>")
    for name, box in objects:
        tags = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
        corners = "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags)
        lines.append(
            f"<object><name>{escape(name)}</name>{extra}<bndbox>{corners}</bndbox></object>"
        )
    return "\n".join([*lines, "</annotation>\n"])


def write_voc(root, scenes):
    for scene in scenes:
        put(root / f"JPEGImages/{scene.stem}.png", scene.image)
        objects = [(CLASSES[label], box) for box, label in scene.objects]
        put(
            root / f"Annotations/{scene.stem}.xml",
            voc_xml(objects, scene.size, f"{scene.stem}.png"),
        )
        mask = Image.fromarray(scene.mask())
        mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0, 0, 0, 128])
        put(root / f"SegmentationClass/{scene.stem}.png", mask)
    for split, part in _by_split(scenes).items():
        put(root / f"ImageSets/Main/{split}.txt", "".join(f"{scene.stem}\n" for scene in part))


def write_yolo(root, scenes, polygons=False):
    for scene in scenes:
        put(root / f"images/{scene.split}/{scene.stem}.png", scene.image)
        rows = []
        for (x0, y0, x1, y1), label in scene.objects:
            centred = [(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0]
            values = np.reshape(_outline([x0, y0, x1, y1]) if polygons else centred, (-1, 2))
            rows.append(f"{label} " + " ".join(f"{v:.6f}" for v in (values / scene.size).flat))
        put(root / f"labels/{scene.split}/{scene.stem}.txt", "\n".join(rows))
    names = "".join(f"  {i}: {name}\n" for i, name in enumerate(CLASSES))
    put(root / "data.yaml", f"train: images/train\nval: images/val\nnames:\n{names}")


def write_yolo_polygons(root, scenes):
    write_yolo(root, scenes, polygons=True)


def write_labelme(root, scenes):
    for number, scene in enumerate(scenes):
        shapes = [
            {"label": CLASSES[label], "points": [box[2:], box[:2]], "shape_type": "rectangle"}
            for box, label in scene.objects
        ]
        document = {"shapes": shapes, "imagePath": f"..\\old\\{scene.stem}.png", "imageData": None}
        if number % 2:
            document["imageData"] = base64.b64encode(png(scene.image)).decode()
        else:
            put(root / f"{scene.split}/{scene.stem}.png", scene.image)
        put(root / f"{scene.split}/{scene.stem}.json", document)


def _write_tables(root, scenes, header, row_of, negative):
    for split, part in _by_split(scenes).items():
        rows = [header] if header else []
        for scene in part:
            put(root / f"images/{scene.stem}.png", scene.image)
            rows += [row_of(scene, box, label) for box, label in scene.objects] or [negative(scene)]
        put(root / f"{split}_boxes.csv", table(rows))


def write_tensorflow_csv(root, scenes):
    _write_tables(
        root,
        scenes,
        ["filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax"],
        lambda scene, box, label: [f"{scene.stem}.png", *scene.size, CLASSES[label], *box],
        lambda scene: [f"{scene.stem}.png", *scene.size],
    )


def write_retinanet(root, scenes):
    _write_tables(
        root,
        scenes,
        None,
        lambda scene, box, label: [f"images/{scene.stem}.png", *box, CLASSES[label]],
        lambda scene: [f"images/{scene.stem}.png", "", "", "", "", ""],
    )
    put(root / "classes.csv", table([name, id] for id, name in enumerate(CLASSES)))


def write_open_images(root, scenes):
    def row(scene, box, label):
        x0, y0, x1, y1 = np.divide(box, scene.size * 2).round(6)
        return [scene.stem, "xclick", f"/m/0{label}", 1, x0, x1, y0, y1, 0]

    header = "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf".split(",")  # noqa: SIM905
    _write_tables(root, scenes, header, row, lambda scene: [scene.stem])
    codes = [[f"/m/0{id}", name] for id, name in enumerate(CLASSES)]
    put(root / "class-descriptions-boxable.csv", table(codes))


def write_examples(path, examples, compression=""):
    from explorer.base.quiet import tf

    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for features in examples:
            example = tf.train.Example()
            for key, values in features.items():
                kind = {bytes: "bytes", int: "int64"}.get(type(values[0]) if values else 0, "float")
                getattr(example.features.feature[key], f"{kind}_list").value.extend(values)
            writer.write(example.SerializeToString())


def _example(scene):
    corners = np.reshape(scene.boxes, (-1, 4)) / (scene.size * 2)
    sides = zip(("xmin", "ymin", "xmax", "ymax"), corners.T.tolist(), strict=True)
    return {
        "image/encoded": [png(scene.image)],
        "image/filename": [f"{scene.stem}.png".encode()],
        "image/object/class/label": [label + 1 for label in scene.labels],
        "image/object/mask": [png(np.uint8(scene.mask() == label + 1)) for label in scene.labels],
        **{f"image/object/bbox/{side}": values for side, values in sides},
    }


def write_tfrecord(root, scenes):
    for (split, part), compression in zip(_by_split(scenes).items(), ("", "GZIP"), strict=True):
        write_examples(root / f"{split}.record-00000-of-00001", map(_example, part), compression)
    items = (f"item {{\n  id: {i + 1}\n  name: '{name}'\n}}\n" for i, name in enumerate(CLASSES))
    put(root / "label_map.pbtxt", "".join(items))


def write_pairs(root, scenes):
    for scene in scenes:
        put(root / f"{scene.split}/{scene.stem}.png", scene.image)
        put(root / f"{scene.split}_masks/{scene.stem}_mask.png", scene.mask())
    put(root / "classes.txt", "\n".join(["background", *CLASSES]))


def write_colour_pairs(root, scenes):
    colours = np.array([[9, 9, 9], [250, 0, 0], [0, 200, 0], [0, 0, 90], [255, 255, 255]], np.uint8)
    for scene in scenes:
        put(root / f"{scene.split}/{scene.stem}.png", scene.image)
        put(root / f"{scene.split}/{scene.stem}_L.png", colours[scene.mask()])
    rows = [[name, *rgb] for name, rgb in zip(["background", *CLASSES], colours, strict=True)]
    put(root / "class_dict.csv", table([["name", "r", "g", "b"], *rows]))


# Each writer with its format, and whether that carries boxes and masks.
WRITERS = {
    write_coco: ("coco", True, True),
    write_voc: ("voc", True, True),
    write_yolo: ("yolo", True, False),
    write_yolo_polygons: ("yolo", True, True),
    write_labelme: ("labelme", True, False),
    write_tensorflow_csv: ("csv", True, False),
    write_retinanet: ("csv", True, False),
    write_open_images: ("csv", True, False),
    write_tfrecord: ("tfrecord", True, True),
    write_pairs: ("image_mask_pairs", False, True),
    write_colour_pairs: ("image_mask_pairs", False, True),
}
