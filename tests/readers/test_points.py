"""Keypoints, corners and object masks, in each format that has them."""

import numpy as np
import pytest
from PIL import Image

import explorer as ex
from explorer.readers.raw.keypoints import pairs_by_name
from tests.readers.scenes import kinds, noise, put, voc_xml

PERSON = {"id": 5, "name": "person", "keypoints": ["nose", "l_eye", "r_eye"], "skeleton": [[1, 3]]}


def load(root, files, **arguments):
    put(root / "a.png", noise(50, 100))
    for name, content in files.items():
        put(root / name, content)
    return ex.load(root, **arguments)


def coco(*annotations, categories=(PERSON,), **image):
    entries = [{"image_id": 7, "category_id": 5, **each} for each in annotations]
    images = [{"id": 7, "file_name": "a.png", **image}]
    return {"a.json": {"images": images, "annotations": entries, "categories": list(categories)}}


def test_flip_pairs_come_from_left_and_right_in_names():
    names = ["LEye", "nose", "REye", "ear.r", "ear.l", "leftfoot", "rightfoot", "left_only", "leg"]
    assert pairs_by_name(names) == [(0, 2), (3, 4), (5, 6)]
    corners = [f"{eye}_eye_{side}" for eye in ("left", "right") for side in ("left", "right")]
    assert pairs_by_name(corners) == [(0, 3), (1, 2)]


def test_coco_keypoints_of_unequal_count_are_a_problem(tmp_path):
    files = coco(
        {"keypoints": [10, 20, 2, 30, 25, 1, 9, 9, 0]},
        {"bbox": [1, 1, 5, 5], "keypoints": [2, 2, 2, 3, 3, 2]},
        {"bbox": [2, 2, 5, 5], "category_id": 9, "keypoints": [3, 3, 2, 4, 4, 2]},
        categories=[PERSON, {"id": 9, "name": "dog", "keypoints": ["tail", "nose"]}],
    )
    data = load(tmp_path, files)
    assert (data.keypoint_names, data.flip_pairs) == ([*PERSON["keypoints"], "tail"], [(1, 2)])
    assert (data.skeleton, data.class_ids, data.records[0].source_id) == ([(0, 2)], [5, 9], 7)
    assert data[0].boxes[0].tolist() == [10, 20, 30, 25]
    assert data[0].keypoints.reshape(3, -1).tolist() == [
        [10, 20, 2, 30, 25, 1, *[0] * 6],
        [0] * 12,
        [4, 4, 2, *[0] * 6, 3, 3, 2],
    ]
    assert [(p.kind, p.file, p.row) for p in data.problems] == [("keypoint_count", "a.json", 2)]
    assert ex.load(tmp_path, flip_pairs="0-3").flip_pairs == [(0, 3)]
    assert ex.load(tmp_path, keypoints=False)[0].keypoints is None
    with pytest.raises(ex.ExplorerError, match="names keypoint 4"):
        ex.load(tmp_path, flip_pairs=[(0, 4)])


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_points_and_object_masks_turn_with_a_stored_frame(tmp_path, orientation):
    stored, exif = np.zeros((20, 30, 3), np.uint8), Image.Exif()
    stored[4, 7], exif[274] = 255, orientation
    dot = {"keypoints": [7.5, 4.5, 2, *[0] * 6], "segmentation": [[7, 4, 8, 4, 8, 5, 7, 5]]}
    put(tmp_path / "a.png", stored, exif=exif)
    put(tmp_path / "a.json", coco(dot, width=30, height=20)["a.json"])
    sample = ex.load(tmp_path, object_masks=True)[0]
    [(y, x)] = np.argwhere(sample.image[..., 0])
    assert sample.keypoints[0].tolist() == [[x + 0.5, y + 0.5, 2], [0, 0, 0], [0, 0, 0]]
    assert np.array_equal(sample.object_masks[0], sample.image[..., 0] > 0)


def test_object_masks_overlap_and_follow_the_boxes_that_are_kept(tmp_path):
    def square(low, high):
        return {"segmentation": [[low, low, high, low, high, high, low, high]]}

    files = coco(square(0, 10), square(200, 210), {"bbox": [1, 1, 2, 2]}, square(6, 14))
    data = load(tmp_path, files, object_masks="yes", masks=False)
    assert (data[0].object_masks.sum(axis=(1, 2)).tolist(), data[0].mask) == ([100, 0, 64], None)
    assert kinds(data) == ["box_outside", "missing_mask"]


def test_instance_ids_go_to_the_boxes_that_they_fit(tmp_path):
    ids = np.zeros((50, 100), np.uint8)
    ids[5:15, 5:15], ids[20:40, 50:60] = 1, 2
    boxes = [("cat", [50, 20, 60, 40]), ("cat", [80, 1, 90, 9]), ("cat", [5, 5, 15, 15])]
    files = {
        "a.xml": voc_xml(boxes, (100, 50)),
        "instances/a.png": ids,
        "masks/a.png": ids.clip(0, 1),
    }
    data = load(tmp_path, files, object_masks=True)
    assert data.has_instance_ids and data[0].object_masks.sum(axis=(1, 2)).tolist() == [200, 0, 100]


def test_a_file_for_each_object_keeps_their_overlap(tmp_path):
    masks = np.zeros((2, 24, 32), np.uint8)
    masks[0, :10, :10] = masks[1, 6:14, 6:14] = 255
    for scene in ("one", "two"):
        put(tmp_path / f"{scene}/images/{scene}.png")
        for name, mask in zip("pq", masks, strict=True):
            put(tmp_path / f"{scene}/masks/{name}.png", mask)
    assert np.array_equal(ex.load(tmp_path, object_masks=True)[0].object_masks, masks > 0)


def test_yolo_pose_takes_its_shape_and_pairs_from_the_yaml(tmp_path):
    yaml = "names: [a]\nkpt_shape: [3, 2]\nflip_idx: [0, 2, 1]\nkpt_names:\n  0: [n, p, q]"
    rows = "0 .5 .5 .4 .4 .5 .5 0 0 .4 .6\n0 .2 .2 .1 .1 .2 .2 .2 .2"
    data = load(tmp_path, {"data.yaml": yaml, "a.txt": rows})
    assert (data.keypoint_names, data.flip_pairs) == (["n", "p", "q"], [(1, 2)])
    np.testing.assert_allclose(data[0].keypoints[0], [[50, 25, 2], [0, 0, 0], [40, 30, 2]], 1e-6)
    assert [(p.kind, p.file, p.row) for p in data.problems] == [("keypoint_count", "a.txt", 2)]
    assert len(ex.load(tmp_path, keypoints=(2, 3)).keypoint_names) == 2
    data = load(tmp_path, {"data.yaml": yaml.replace("0, 2, 1", "1, 2, 0")})
    assert (data.flip_pairs, "bad_row" in kinds(data)) == (None, True)


DIAMOND = [[50, -5], [70, 15], [50, 35], [30, 15]]
FLAT = np.ravel(DIAMOND)


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": "0 " + " ".join(map(str, FLAT / ([100, 50] * 4)))},
        {"labelTxt/a.txt": "gsd:null\n" + " ".join(map(str, FLAT)) + " storage tank 0"},
        {"labelTxt/a.txt": " ".join(map(str, FLAT)) + " a", "data.yaml": "names: [a]"},
        {"a.json": {"shapes": [{"label": "a", "points": DIAMOND, "shape_type": "rotation"}]}},
    ],
    ids=["yolo", "dota", "dota with a yaml", "labelme"],
)
def test_corners_are_read_and_never_clipped(tmp_path, files):
    data = load(tmp_path, files)
    np.testing.assert_allclose(data[0].corners, [DIAMOND], atol=1e-4)
    assert (data[0].boxes.round().tolist(), data.problems) == ([[30, 0, 70, 35]], [])


def point(label, x, y, group=None):
    return {"label": label, "points": [[x, y]], "shape_type": "point", "group_id": group}


def test_labelme_points_join_their_group_or_their_box(tmp_path):
    boxes = [
        {"label": "cat", "points": [[0, 0], [40, 40]], "shape_type": "rectangle", "group_id": 1},
        {"label": "cat", "points": [[50, 0], [90, 40]], "shape_type": "rectangle"},
    ]
    points = [point("tail", 45, 9, 1), point("nose", 60, 9), point("nose", 99, 49)]
    data = load(tmp_path, {"a.json": {"shapes": boxes + points}})
    assert (data.keypoint_names, kinds(data)) == (["nose", "tail"], ["bad_shape"])
    assert data[0].keypoints.tolist() == [[[0, 0, 0], [45, 9, 2]], [[60, 9, 2], [0, 0, 0]]]


def test_labelme_points_alone_are_one_object_unless_they_count_things(tmp_path):
    face = load(tmp_path, {"a.json": {"shapes": [point("10", 5, 6), point("2", 9, 8)]}})
    assert (face.keypoint_names, face[0].boxes.tolist()) == (["2", "10"], [[5, 6, 9, 8]])
    cells = load(tmp_path, {"a.json": {"shapes": [point("cell", x, 6) for x in (5, 9)]}})
    assert (cells.classes, cells[0].keypoints.tolist()) == (["cell"], [[[5, 6, 2]], [[9, 6, 2]]])


CVAT = """<annotations><version>1.1</version><meta><task><labels>
<label><name>car</name></label><label><name>day</name></label>
<label><name>body</name><type>skeleton</type><svg>&lt;line data-node-from="1" data-node-to="2"&gt;
&lt;circle data-node-id="1" data-label-name="left"&gt;&lt;circle data-node-id="2"
data-label-name="right"&gt;</svg></label>
<label><name>left</name><parent>body</parent></label>
<label><name>right</name><parent>body</parent></label></labels></task></meta>
<image id="3" name="a.png" subset="Validation" width="100" height="50">{}</image></annotations>"""


def test_cvat_shapes(tmp_path):
    shapes = """<tag label="day"/>
    <box label="car" occluded="1" xtl="10" ytl="20" xbr="30" ybr="30" rotation="90">
      <attribute name="make">Fiat</attribute></box>
    <polygon label="car" points="0,0;4,0;4,3;0,3"/>
    <mask label="car" rle="1, 3, 2" left="50" top="10" width="3" height="2"/>
    <ellipse label="car" cx="70" cy="25" rx="10" ry="5" rotation="90"/>
    <skeleton label="body"><points label="right" occluded="1" points="8,9"/>
      <points label="left" outside="1" points="1,1"/></skeleton>
    <box label="car" xtl="80" ytl="1" xbr="99" ybr="9" group_id="4"/>
    <points label="left" points="85,5" group_id="4"/>
    <mask label="car" rle="1, 3" left="50" top="10" width="3" height="2"/>"""
    data = load(tmp_path, {"annotations.xml": CVAT.format(shapes)}, object_masks=True)
    sample = data[0]
    assert (data.classes, data.splits, sample.label) == (["car", "day", "body"], ["val"], 1)
    assert (data.skeleton, data.flip_pairs) == ([(0, 1)], [(0, 1)])
    np.testing.assert_allclose(sample.corners[0], [[25, 15], [25, 35], [15, 35], [15, 15]])
    assert sample.flags["occluded"].tolist() == [True, *[False] * 5]
    assert sample.object_masks[1].sum() == 12
    assert np.argwhere(sample.object_masks[2]).tolist() == [[10, 51], [10, 52], [11, 50]]
    np.testing.assert_allclose(sample.boxes[3:5], [[65, 15, 75, 35], [8, 9, 8, 9]])
    assert sample.keypoints[4:].tolist() == [[[0, 0, 0], [8, 9, 1]], [[85, 5, 2], [0, 0, 0]]]
    assert kinds(data) == ["bad_shape", "missing_mask"]
    assert data.unread == ["attribute make in annotations.xml"]


def test_cvat_for_video_is_refused_by_name(tmp_path):
    data = load(tmp_path, {"annotations.xml": "<annotations><track/></annotations>"})
    assert (data.format, kinds(data)) == ("images", ["unreadable_file"])
    with pytest.raises(ex.ExplorerError, match="CVAT for images"):
        ex.load(tmp_path / "annotations.xml")


def brush(*runs):
    """Repeats of 8-bit values, each with a length of 16 bits."""
    bits = f"{4 * 5000:032b}00111{'1111' * 4}" + "".join(
        f"100{4 * n - 1:016b}{v:08b}" for v, n in runs
    )
    return [int(bits[at : at + 8].ljust(8, "0"), 2) for at in range(0, len(bits), 8)]


def region(id, type, parent=None, **value):
    size = {"original_width": 100, "original_height": 50}
    return {"id": id, "type": type, "from_name": "x", "parentID": parent, "value": value, **size}


def test_label_studio_regions(tmp_path):
    results = [
        region(
            "r",
            "rectanglelabels",
            x=50,
            y=20,
            width=20,
            height=20,
            rotation=90,
            rectanglelabels=["b"],
        ),
        region("p", "polygon", points=[[0, 0], [4, 0], [4, 6], [0, 6]]),
        region("p", "labels", labels=["a"]),
        region("b", "brushlabels", rle=brush((0, 205), (255, 3), (0, 4792)), brushlabels=["a"]),
        region("k", "keypointlabels", "r", x=90, y=90, keypointlabels=["tip"]),
        region("c", "choices", choices=["a", "b"]),
        region("t", "textarea", text=["hello"]),
    ]
    annotations = [{"result": results}, {"result": [], "was_cancelled": True}]
    task = {"id": 9, "data": {"image": "/data/upload/1/0f3a2c1b-a.png"}, "annotations": annotations}
    data = load(tmp_path, {"project-1.json": [task]}, object_masks=True)
    sample = data[0]
    np.testing.assert_allclose(sample.corners[0], [[50, 10], [50, 30], [40, 30], [40, 10]], 1e-5)
    assert (sample.labels.tolist(), sample.label.tolist()) == ([1, 0, 0], [1, 1])
    assert sample.object_masks[1].sum() == 12
    assert np.argwhere(sample.object_masks[2]).tolist() == [[2, 5], [2, 6], [2, 7]]
    np.testing.assert_allclose(sample.keypoints[0], [[90, 45, 2]], 1e-5)
    assert data.unread == ["results of type 'textarea' in project-1.json"]


def test_label_studio_in_short(tmp_path):
    box = {"x": 10, "y": 10, "width": 50, "height": 50, "rectanglelabels": ["cat"]}
    task = {"image": "/data/local-files/?d=pics/a.png", "annotation_id": 1, "label": [box]}
    np.testing.assert_allclose(load(tmp_path, {"x.json": [task]})[0].boxes, [[10, 5, 60, 30]])
    data = load(tmp_path, {"x.json": [{"image": "a.png", "lead_time": 1, "choice": "cat"}]})
    assert (data.classes, data[0].label, data.has_boxes) == (["cat"], 0, False)


def test_kitti_flags_and_a_short_row(tmp_path):
    rows = (
        "Tram car 0.3 2 0 1 2 9 8 0 0 0 0 0 0 0\nDontCare -1 -1 -10 5 5 7 7" + " -1" * 7 + "\nCar 0"
    )
    data = load(tmp_path, {"labels/a.txt": rows})
    assert (data.classes, kinds(data)) == (["DontCare", "Tram car"], ["bad_row"])
    flags = {name: values.tolist() for name, values in data[0].flags.items()}
    assert flags == {"truncated": [1, 0], "occluded": [1, 0], "crowd": [0, 1]}
