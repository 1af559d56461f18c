import argparse
import shutil
import tempfile
from pathlib import Path

from sample_data.rebuild import aerial_sets, plane_sets, pose_set, preset_sets
from sample_data.rebuild.default_set import write_default

WRITERS = {
    "default": write_default,
    "carvana": preset_sets.write_carvana,
    "cityscapes": preset_sets.write_cityscapes,
    "hific": preset_sets.write_hific,
    "imagenet": preset_sets.write_imagenet,
    "keypoints": pose_set.write_keypoints,
    "oriented": aerial_sets.write_oriented,
    "objects": plane_sets.write_objects,
    "depth": plane_sets.write_depth,
    "pairs": plane_sets.write_pairs,
    "bands": aerial_sets.write_bands,
}

parser = argparse.ArgumentParser(
    prog="python -m sample_data.rebuild", description="Replaces the sets in sample_data/."
)
parser.add_argument("--only", nargs="+", choices=WRITERS, default=WRITERS, metavar="SET")
home = Path(__file__).parents[1]
for name in parser.parse_args().only:
    with tempfile.TemporaryDirectory(dir=home, prefix=".draft-") as draft:
        WRITERS[name](Path(draft) / name)
        shutil.rmtree(home / name, ignore_errors=True)
        (Path(draft) / name).rename(home / name)
    print(f"Wrote {home / name}")
