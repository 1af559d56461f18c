import argparse
import shutil
import tempfile
from pathlib import Path

from sample_data.rebuild import preset_sets
from sample_data.rebuild.default_set import write_default

WRITERS = {
    "default": write_default,
    "carvana": preset_sets.write_carvana,
    "cityscapes": preset_sets.write_cityscapes,
    "hific": preset_sets.write_hific,
    "imagenet": preset_sets.write_imagenet,
}

argparse.ArgumentParser(
    prog="python -m sample_data.rebuild", description="Replaces the sets in sample_data/."
).parse_args()
home = Path(__file__).parents[1]
for name, write in WRITERS.items():
    with tempfile.TemporaryDirectory(dir=home, prefix=".draft-") as draft:
        write(Path(draft) / name)
        shutil.rmtree(home / name, ignore_errors=True)
        (Path(draft) / name).rename(home / name)
    print(f"Wrote {home / name}")
