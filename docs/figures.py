"""Redraws the reports in docs/images, from the pages' examples: python -m docs.figures"""

from __future__ import annotations

from pathlib import Path

import keras

import explorer as ex
from explorer.bundled import sample_data

IMAGES = Path(__file__).with_name("images")


def main() -> None:
    data = ex.load(sample_data())
    ex.scan(ex.preset("segmentation"), data).save(IMAGES / "scan.png", overwrite=True)
    precision = ex.precision_report(ex.preset("detection"), data[5])
    precision.save(IMAGES / "precision.png", overwrite=True)
    audit = ex.audit(lambda: keras.layers.RandomFlip(bounding_box_format="xywh"), box_format="xywh")
    audit.save(IMAGES / "audit.png", overwrite=True)


if __name__ == "__main__":
    main()
