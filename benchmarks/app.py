"""The app beside `interact` with matplotlib, in real JupyterLab: python -m benchmarks.app

Times run from a key press on a slider to the end of the browser's first paint of the new picture.
Both sides get their pixels from the same traced graph, and draw source and result with mask,
boxes and names at the same size. They take turns, so that a busy machine slows both.
"""

from __future__ import annotations

import argparse
import shutil
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from explorer.bundled import sample_data
from tests.lab import Lab, chromium
from tests.ui.page import AppPage

SOURCES = ("600x400 source", "4000x3000 source", "500 boxes")
SLIDERS = {"gamma": ("Gamma", "high"), "crop position": ("Crop", "position")}
PRESSES = ("ArrowRight",) * 3 + ("ArrowLeft",) * 3

APP = """
import numpy as np
import explorer as ex
from explorer.bundled import sample_data

bundled = ex.load(sample_data())
photo, large = (bundled.filter(name=name)[0] for name in ("coffee", "4000x3000"))
rng = np.random.default_rng(0)
corners = rng.uniform(0, (540, 340), (500, 2))
boxes = np.hstack([corners, corners + rng.uniform(10, 60, (500, 2))])
crowd = ex.Sample(photo.image, boxes=boxes, labels=rng.integers(0, 13, 500), mask=photo.mask)

def pipeline(high=1.25, x=0.5):
    crop = ex.Crop(480, 640, position=(x, 0.5))
    return ex.Pipeline([ex.Resize(600, 800), crop, ex.Gamma(0.8, high)])

app = ex.Explorer([photo, large, crowd], pipeline())
app
"""

INTERACT = """
import matplotlib.pyplot as plt
from ipywidgets import interact

photo.image.setflags(write=False)  # as in the app: copied into TensorFlow only once
photo.mask.setflags(write=False)

@interact(high=(0.8, 3, 0.01), x=(0, 1, 0.01))
def show(high=1.25, x=0.5):
    _, both = plt.subplots(1, 2, figsize=(11.8, 4.4), dpi=100)
    for axes, sample in zip(both, (photo, pipeline(high, x).apply(photo))):
        axes.imshow(sample.image.astype(np.uint8))
        axes.imshow(np.ma.masked_equal(sample.mask, 0), alpha=0.2, interpolation="nearest")
        for (x0, y0, x1, y1), label in zip(sample.boxes, sample.labels):
            axes.add_patch(plt.Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, color="y"))
            axes.text(x0, y0, bundled.classes[label])
        axes.axis("off")
    plt.show()
"""

# Resolves to the milliseconds from the next key press to the paint that follows a new picture.
STOPWATCH = """root => {
    window.lap = new Promise(resolve => {
        let start;
        addEventListener("keydown", e => start = e.timeStamp, {capture: true, once: true});
        const picture = () => root.dataset.serial ?? root.querySelector("img")?.src;
        const old = picture();
        const observer = new MutationObserver(async () => {
            if (!picture() || picture() === old) return;
            observer.disconnect();
            await root.querySelector("img")?.decode();
            requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
        });
        observer.observe(root, {attributes: true, childList: true, subtree: true});
    });
}"""

MEMORY = """
import gc, psutil
def megabytes(action, count):
    found = []
    for done in range(count + 1):
        action(done)
        if done % (count // 5) == 0 and done:
            gc.collect()
            found.append(f"{{psutil.Process().memory_info().rss / 1e6:.0f}} after {{done:,}}")
    return ", ".join(found)
many = ex.Explorer({folder!r}, pipeline())
def change(done):
    many.pipeline = pipeline(high=1 + done / 2000)
print("changes:", megabytes(change, 2000))
print("samples:", megabytes(lambda _: many._toolbar.step(1), 1000))
"""


def laps(page: Any, handle: Any, output: Any) -> list[float]:
    output.scroll_into_view_if_needed()
    handle.focus()
    found = []
    for key in PRESSES:
        page.wait_for_timeout(250)  # each press meets a page at rest
        output.evaluate(STOPWATCH)
        page.keyboard.press(key)
        found.append(page.evaluate("window.lap"))
    return found


def measure_latency(page: Any, rounds: int) -> None:
    ui = AppPage(page)
    interact = page.locator(".widget-interact")
    interact.locator("img").wait_for()
    times = defaultdict(list)
    for round_number in range(rounds + 1):
        for number, source in enumerate(("interact", *SOURCES)):
            if number:
                ui.change(f"app._session.go(position={number - 1})")
            for place, (slider, setting) in enumerate(SLIDERS.items()):
                if number:
                    found = laps(
                        page, ui.setting(*setting).locator(".noUi-handle").first, ui.viewer
                    )
                else:
                    found = laps(page, interact.locator(".noUi-handle").nth(place), interact)
                times[slider, source] += found if round_number else []  # the first warms up
    print(f"Median and quartiles of {rounds * len(PRESSES)} presses, ms; 640x480 output")
    for slider in SLIDERS:
        medians = {s: statistics.median(times[slider, s]) for s in ("interact", *SOURCES)}
        for source, median in medians.items():
            low, _, high = statistics.quantiles(times[slider, source])
            ratio = f"{median / medians[SOURCES[0]]:.2f} times the app's on the {SOURCES[0]}"
            print(f"{slider:14} {source:17} {median:5.0f} ({low:.0f}-{high:.0f})  {ratio}")


def measure_memory(ui: AppPage, folder: Path) -> None:
    folder.mkdir()
    for number in range(1000):
        shutil.copy(sample_data() / "images" / "coffee.jpg", folder / f"{number}.jpg")
    print("Kernel memory, MB")
    print(ui.python(MEMORY.format(folder=str(folder))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-memory", action="store_true")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        chromium() as browser,
        Lab(Path(scratch), browser=browser) as lab,
    ):
        page = lab.open(width=1366, height=768)
        ui = AppPage(page)
        ui.python("app.close()")
        ui.run_in_notebook(APP)
        ui.run_in_notebook(INTERACT)
        measure_latency(page, options.rounds)
        if not options.no_memory:
            measure_memory(ui, Path(scratch, "copies"))


if __name__ == "__main__":
    main()
