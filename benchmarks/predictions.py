"""What a model costs the app's picture, in real JupyterLab: python -m benchmarks.predictions

Times run from a key press on a slider to the paint of the new picture, and of its prediction.
The models take turns, so that other load slows them all.
"""

from __future__ import annotations

import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.app import PRESSES, slider_of
from tests.lab import Lab, chromium
from tests.ui.page import AppPage

ROUNDS = 3
SETUP = """
import time
from tensorflow import keras
from explorer.engine.tracer import tracer

layers = [keras.layers.Conv2D(32, 3, strides, padding="same") for strides in (2, 2, 1)]
scores = keras.layers.Conv2D(max(app.data.mask_classes) + 1, 1)
segmenter = keras.Sequential([keras.Input((480, 640, 3)), *layers, scores])

def slow_detector(images):
    time.sleep(0.5)
    return [[[100, 100, 300, 300]]], [[0.9]], [[0]]

app.pipeline = ex.Pipeline([ex.Resize(480, 640), ex.Gamma(0.8, 1.25)])
app._session.go(position=2)
"""
# The result's caption gives the gamma that was drawn, so it changes with each new picture.
STOPWATCH = """viewer => {
    const caption = () => viewer.querySelectorAll(".ax-caption")[1].textContent;
    const old = caption();
    const until = (isThere) => new Promise((resolve) => {
        const observer = new MutationObserver(() => {
            if (caption() === old || !isThere()) return;
            observer.disconnect();
            requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
        });
        observer.observe(viewer, {attributes: true, childList: true, subtree: true});
    });
    let start;
    addEventListener("keydown", (event) => (start = event.timeStamp), {capture: true, once: true});
    window.laps = [until(() => true), until(() => !viewer.textContent.includes("updating"))];
}"""


def measure(ui: AppPage) -> None:
    ui.change(SETUP)
    pictures, predictions = defaultdict(list), defaultdict(list)
    for _ in range(ROUNDS):
        for model in ("None", "segmenter", "slow_detector"):
            ui.change(f"app.model = {model}; tracer.wait()")
            ui.find(".ax-headline").get_by_text("predicting").wait_for(state="detached")
            slider_of(ui, "gamma").focus()
            for turn, key in enumerate(PRESSES):
                ui.viewer.evaluate(STOPWATCH)
                ui.page.keyboard.press(key)
                pictures[model].append(ui.page.evaluate("window.laps[0]"))
                if turn % 2:
                    predictions[model].append(ui.page.evaluate("window.laps[1]"))
                ui.page.wait_for_timeout(80)  # so every second press meets the model at work
    plain = statistics.median(pictures["None"])
    for model, times in pictures.items():
        low, median, high = statistics.quantiles(times)
        print(
            f"{model:14} picture {median:.0f} ms ({low:.0f}-{high:.0f}), {median / plain:.2f} "
            f"times that with no model; prediction {statistics.median(predictions[model]):.0f} ms"
        )


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        chromium() as browser,
        Lab(Path(scratch), browser=browser) as lab,
    ):
        measure(AppPage(lab.open(width=1366, height=768)))


if __name__ == "__main__":
    main()
