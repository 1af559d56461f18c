"""The class names that well-known datasets define outside their files."""

VOC_NAMES = (
    "background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair",
    "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa",
    "train", "tvmonitor",
)  # fmt: skip
CITYSCAPES_NAMES = (
    "unlabeled", "ego vehicle", "rectification border", "out of roi", "static", "dynamic",
    "ground", "road", "sidewalk", "parking", "rail track", "building", "wall", "fence",
    "guard rail", "bridge", "tunnel", "pole", "polegroup", "traffic light", "traffic sign",
    "vegetation", "terrain", "sky", "person", "rider", "car", "truck", "bus", "caravan", "trailer",
    "train", "motorcycle", "bicycle",
)  # fmt: skip
CITYSCAPES_TRAIN_NAMES = tuple(
    CITYSCAPES_NAMES[id] for id in (7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33)
)
TRIMAP_NAMES = {1: "pet", 2: "background", 3: "border"}
VOID_NAMES = frozenset(["void", "ignore", "ignored", "__ignore__", "unlabeled", "unlabelled"])


def voc_colour(id: int) -> int:
    """Returns an id's colour in VOC, whose map spreads its bits over red, green and blue."""
    return sum((id >> bit & 1) << (23 - 8 * (bit % 3) - bit // 3) for bit in range(8))
