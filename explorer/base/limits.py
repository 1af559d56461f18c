"""The largest input that is read. Each limit is tested before the memory is spent."""

MAX_IMAGE_PIXELS = 250_000_000
MAX_BOXES_PER_IMAGE = 100_000
MAX_KEYPOINT_SLOTS = 500_000_000  # objects times keypoints, over a dataset
MAX_KEYPOINTS = 10_000  # of one object
MAX_FILE_BYTES = 4_000_000_000
MAX_FOLDER_DEPTH = 100
MAX_YAML_BYTES = 10_000_000
MAX_YAML_VALUES = 1_000_000
MAX_CLASSES = 1_000_000
MAX_BITMAP_BYTES = 100_000_000  # of a PNG that is compressed inside an annotation file
MAX_NPZ_BYTES = 8_000_000_000  # unpacked
MAX_NPZ_RATIO = 100  # unpacked to packed, for a file that unpacks to more than SMALL_NPZ_BYTES
SMALL_NPZ_BYTES = 200_000_000
