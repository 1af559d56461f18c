"""Writes opencv.npz, so that the tests need no OpenCV. It needs the `benchmark` extra."""

from pathlib import Path

import albumentations as A
import cv2
import numpy as np
from PIL import Image

HERE = Path(__file__).parent


def references(image):
    def through(transform, *arguments, **options):
        return transform(*arguments, **options, p=1)(image=image)["image"]

    gray = np.ascontiguousarray(image[..., 1])
    return {
        "image": image,
        "equalize": cv2.merge([cv2.equalizeHist(plane) for plane in cv2.split(image)]),
        "clahe_uneven": cv2.createCLAHE(3, (3, 2)).apply(gray)[..., None],
        "clahe_even": cv2.createCLAHE(40, (4, 2)).apply(gray)[..., None],
        "clahe_lab": through(A.CLAHE, (3, 3), (2, 2)),
        "median": cv2.medianBlur(image, 5),
        "box": cv2.blur(image, (5, 5)),
        "gaussian": cv2.GaussianBlur(image, (5, 5), 2),
        "motion": through(A.MotionBlur, (7, 7), False, (30, 30), (0, 0)),
        "motion_ahead": through(A.MotionBlur, (7, 7), False, (45, 45), (0.5, 0.5)),
        "emboss": through(A.Emboss, (0.4, 0.4), (0.5, 0.5)),
        "sharpen": through(A.Sharpen, (0.3, 0.3), (0.6, 0.6)),
        "hsv_shift": through(A.HueSaturationValue, (18, 18), (30, 30), (-20, -20)),
        "gain": through(A.RandomBrightnessContrast, (0.1, 0.1), (-0.2, -0.2)),
    }


if __name__ == "__main__":
    photograph = min((HERE.parents[1] / "sample_data").rglob("*astronaut*.jpg"))
    small = Image.open(photograph).convert("RGB").resize((44, 32))
    np.savez_compressed(HERE / "opencv.npz", **references(np.asarray(small)))
