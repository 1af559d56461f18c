"""Retakes the pictures of the app in docs/images.

python -m docs.screenshots [app] [sensitivity] [trials]
"""

from __future__ import annotations

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image

from tests.lab import Lab, chromium
from tests.ui.page import AppPage

IMAGES = Path(__file__).with_name("images")
TUNED = """app.pipeline = ex.Pipeline([
    ex.RandomResizedCrop(480, 640, scale=(0.45, 0.8)), ex.Flip(), ex.Gamma(0.6, 1.6)
])"""
NESTED = """app.pipeline = ex.Pipeline([ex.Views({
    "whole": [ex.Flip(1), ex.OneOf([ex.Gamma(1.5, 2), ex.Solarize()], weights=(3, 1))],
    "close": [ex.RandomResizedCrop(256, 256, scale=(0.3, 0.4))],
})])"""
TILED = "app.pipeline = ex.Pipeline([ex.Crop(192, 224), ex.Flip()])"
TURNED = "app.pipeline = ex.Pipeline([ex.Flip(1), ex.Affine(rotation=(15, 15))])"
# scikit-learn's digits, with the validation images moved by up to a pixel.
DIGITS = """
import sys
sys.path.append({root!r})
from benchmarks.model import digits
steps = [ex.Flip(0.5, 0.5), ex.Affine(translation=0.1), ex.Gamma(0.8, 1.25)]
app = ex.Explorer(digits(margin=1, shifted=True), ex.Pipeline(steps, batch_size=32))
app
"""
TRAINED = """
from tensorflow import keras
app._session.choose_data(ex.ui.state.data_choice.sample_choice("imagenet"))
steps = [ex.Resize(96, 96), ex.Flip(), ex.Affine(rotation=10), ex.Normalize(0.5, 0.25)]
app.pipeline = ex.Pipeline(steps, batch_size=24)
keras.utils.set_random_seed(0)
layers = [keras.layers.Conv2D(n, 3, 2, activation="relu") for n in (8, 16, 32, 32)]
model = keras.Sequential([*layers, keras.layers.GlobalMaxPooling2D(), keras.layers.Dense(3)])
model.compile(keras.optimizers.Adam(0.005), keras.losses.SparseCategoricalCrossentropy(True))
model.fit(app.pipeline.dataset(app.data, layout="tuple", repeats=30), shuffle=False, verbose=0)
app.model = model
"""


def save(ui: AppPage, name: str) -> None:
    """The README's picture has JupyterLab around it. The rest are JPEGs of the app alone."""
    ui.page.wait_for_timeout(1000)  # for exact pixels to follow the overview
    if name == "app":
        Image.open(io.BytesIO(ui.page.screenshot())).save(IMAGES / "app.png", optimize=True)
    else:
        picture = Image.open(io.BytesIO(ui.root.screenshot())).convert("RGB")
        picture.save(IMAGES / f"app-{name}.jpg", quality=85, subsampling=0, optimize=True)


def show(ui: AppPage, view: str, name: str, panel: str = "Steps") -> None:
    ui.panel(panel)
    ui.view(view)
    ui.python("app._session.notices.dismiss()")
    ui.page.mouse.move(0, 0)
    save(ui, name)


def open_sample_set(ui: AppPage, name: str) -> None:
    ui.change(f"app._session.choose_data(ex.ui.state.data_choice.sample_choice({name!r}))")


def retake_targets(ui: AppPage) -> None:
    open_sample_set(ui, "keypoints")
    ui.change(NESTED)
    ui.button("Sequence").first.click()
    ui.button("OneOf").click()
    show(ui, "Preview", "keypoints")
    ui.change(TURNED)
    open_sample_set(ui, "depth")
    show(ui, "Preview", "depth", "Data")
    open_sample_set(ui, "default")
    ui.change(TILED)
    ui.change("app._session.go(position=2, training=False, tile=4)")
    show(ui, "Preview", "tiles")
    ui.change("app._session.go(position=0, training=True, tile=0)")


def retake_balance(ui: AppPage) -> None:
    ui.panel("Data")
    ui.find(".ax-old-class select").select_option(label="saucer")
    with ui.redrawn():
        ui.enter(ui.find(".ax-new-class input"), "cup")
    ui.view("Statistics")
    with ui.redrawn():
        ui.button("balanced").click()
    show(ui, "Statistics", "balance", "Data")
    ui.panel("Steps")
    ui.view("Preview")
    ui.change("app._session.adopt(app._session.first)")


def retake(ui: AppPage) -> None:
    retake_balance(ui)
    retake_targets(ui)
    ui.change(TUNED)
    ui.go_to(3)
    show(ui, "Preview", "app")
    ui.find(".ax-stage").nth(1).hover(position={"x": 195, "y": 268})
    ui.page.mouse.wheel(0, -950)
    save(ui, "zoom")
    ui.button("Add a step").click()
    ui.find(".ax-entry img:visible").nth(17).wait_for()  # all that are in sight
    save(ui, "picker")
    ui.button("Close").click()
    show(ui, "Draws", "draws")
    show(ui, "Samples", "samples", "Data")
    show(ui, "Extremes", "extremes")
    ui.go_to(2)
    show(ui, "Tone", "tone")
    ui.view("Compare")
    ui.change("app.pipeline = ex.Pipeline([*app.pipeline.steps[:2], ex.Gamma(1.6, 2.4)])")
    show(ui, "Compare", "compare")
    ui.go_to(3)
    show(ui, "Box formats", "formats", "Output")
    ui.panel("Steps")
    ui.preset("detection")
    ui.go_to(6)
    show(ui, "Precision", "precision")
    ui.panel("Export")
    ui.button("Write").click()
    ui.find(".ax-batch").wait_for()
    show(ui, "Code", "code", "Export")

    ui.panel("Steps")
    ui.preset("cityscapes")
    show(ui, "Preview", "data", "Data")

    ui.theme("JupyterLab Dark")
    ui.panel("Steps")
    ui.preset("yolo")
    ui.button("Affine").click()
    ui.go_to(3)
    show(ui, "Step strip", "strip")
    ui.view("Scan")
    ui.button("Scan again").wait_for()
    show(ui, "Scan", "scan")
    ui.button("Plots").click()
    ui.find(".ax-figure").wait_for()
    show(ui, "Scan", "plots")
    ui.panel("Export")
    ui.button("Measure").click()
    ui.find(".ax-shares span").first.wait_for(timeout=120_000)
    ui.find(".ax-shares").scroll_into_view_if_needed()
    show(ui, "Preview", "measure", "Export")


def run_report(ui: AppPage) -> None:
    ui.button("Run").click()
    ui.button("Cancel").wait_for()
    ui.button("Run").wait_for(timeout=900_000)


def retake_sensitivity(ui: AppPage) -> None:
    ui.change(TRAINED)
    ui.view("Model")
    with ui.redrawn():
        ui.button("Where it breaks").click()
    run_report(ui)
    show(ui, "Model", "sensitivity")


def retake_trials(ui: AppPage) -> None:
    ui.python("app.close()")
    ui.run_in_notebook(DIGITS.format(root=str(IMAGES.parents[1])))
    ui = AppPage(ui.page)
    ui.view("Model")
    run_report(ui)
    ui.page.mouse.move(0, 0)
    ui.page.wait_for_timeout(1000)
    Image.open(io.BytesIO(ui.root.screenshot())).save(IMAGES / "model-view.png", optimize=True)


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    parts = {"app": retake, "sensitivity": retake_sensitivity, "trials": retake_trials}
    for name in sys.argv[1:] or parts:
        with (
            tempfile.TemporaryDirectory() as scratch,
            chromium() as browser,
            Lab(Path(scratch), browser=browser) as lab,
        ):
            parts[name](AppPage(lab.open(width=1366, height=768)))


if __name__ == "__main__":
    main()
