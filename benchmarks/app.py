"""The app beside `interact` with matplotlib, in real JupyterLab: python -m benchmarks.app

Times run from a key press or a click to the end of the browser's first paint of the new picture.
Each is given as a ratio to one frame of `interact`, which gets its pixels from the same traced
graph, and draws source and result with mask, boxes and names at the same size.
"""

from __future__ import annotations

import argparse
import shutil
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from explorer import presets
from explorer.bundled import sample_data
from explorer.steps import STEP_TYPES
from tests.lab import Lab, chromium
from tests.ui.page import AppPage

SOURCES = ("600x400 source", "4000x3000 source", "500 boxes")
SLIDERS = {"gamma": ("Gamma", "high"), "crop position": ("Crop", "position")}
PARTS = ("presets", "steps", "quick-changes", "memory")
PRESSES = ("ArrowRight",) * 3 + ("ArrowLeft",) * 3

APP = """
import gc, psutil, time
from dataclasses import replace
import numpy as np
import explorer as ex
from explorer.bundled import sample_data
from explorer.engine.preview import EAGER_RUNS, graphs
from explorer.engine.tracer import tracer

bundled = ex.load(sample_data())
photo, large = (bundled.filter(name=name)[0] for name in ("coffee", "4000x3000"))
rng = np.random.default_rng(0)
corners = rng.uniform(0, (540, 340), (500, 2))
boxes = np.hstack([corners, corners + rng.uniform(10, 60, (500, 2))])
crowd = ex.Sample(photo.image, boxes=boxes, labels=rng.integers(0, 13, 500), mask=photo.mask)

def pipeline(high=1.25, x=0.5, key="crop"):
    crop = ex.Crop(480, 640, position=(x, 0.5), key=key)
    return ex.Pipeline([ex.Resize(600, 800), crop, ex.Gamma(0.8, high)])

app = ex.Explorer([photo, large, crowd], pipeline())
app
"""

INTERACT = """
import matplotlib.pyplot as plt
from ipywidgets import interact

photo.image.setflags(write=False)  # as in the app: copied into TensorFlow only once
photo.mask.setflags(write=False)
for _ in range(EAGER_RUNS + 1):
    pipeline().apply(photo)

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

# Resolves to the milliseconds from the next key press or click to the paint of a new picture.
STOPWATCH = """root => {
    window.lap = new Promise((resolve, reject) => {
        let start;
        setTimeout(() => reject(new Error("no new picture came")), 60000);
        for (const type of ["keydown", "click"]) {
            addEventListener(type, e => start ??= e.timeStamp, {capture: true, once: true});
        }
        const picture = () => root.dataset.serial ?? root.querySelector("img")?.src;
        const old = picture();
        const observer = new MutationObserver(async () => {
            if (!start || !picture() || picture() === old) return;
            observer.disconnect();
            await root.querySelector("img")?.decode();
            requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
        });
        observer.observe(root, {attributes: true, childList: true, subtree: true});
    });
}"""

MEMORY = """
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


AFTER_A_BURST = """
start = time.monotonic()
tracer.wait()
seconds = time.monotonic() - start
gc.collect()
megabytes = psutil.Process().memory_info().rss / 1e6
print(f"{graphs.traces - traces} traced, idle {seconds:.1f} s later, {megabytes:.0f} MB")
"""


def lap(page: Any, output: Any, action: Callable[[], object]) -> float:
    output.evaluate(STOPWATCH)
    action()
    return page.evaluate("window.lap")


def press_laps(page: Any, handle: Any, output: Any) -> list[float]:
    output.scroll_into_view_if_needed()
    handle.focus()
    found = []
    for key in PRESSES:
        page.wait_for_timeout(200)  # each press meets a page at rest
        found.append(lap(page, output, partial(page.keyboard.press, key)))
    return found


def slider_of(ui: AppPage, name: str) -> Any:
    return ui.setting(*SLIDERS[name]).locator(".noUi-handle").first


def measure_sliders(ui: AppPage, rounds: int) -> float:
    """Returns `interact`'s milliseconds for a frame. The two take turns, so load slows both."""
    page, interact = ui.page, ui.page.locator(".widget-interact")
    interact.locator("img").wait_for()
    times = defaultdict(list)
    for _ in range(rounds):
        for place, slider in enumerate(SLIDERS):
            handle = interact.locator(".noUi-handle").nth(place)
            times[slider, "interact"] += press_laps(page, handle, interact)
        for position, source in enumerate(SOURCES):
            ui.change(f"app._session.go(position={position}); tracer.wait()")
            for slider in SLIDERS:
                times[slider, source] += press_laps(page, slider_of(ui, slider), ui.viewer)
    print(f"Sliders, with the graph (target: 8 times faster). {rounds * len(PRESSES)} presses, ms")
    for (slider, source), found in sorted(times.items(), key=lambda item: item[0][0]):
        low, median, high = statistics.quantiles(found)
        lead = statistics.median(times[slider, "interact"]) / median
        print(f"  {slider:14} {source:17} {median:5.0f} ({low:.0f}-{high:.0f})  {lead:.1f} times")
    return statistics.median(ms for slider in SLIDERS for ms in times[slider, "interact"])


def report(title: str, times: dict[str, float], frame_ms: float, listed: int = 3) -> None:
    median = statistics.median(times.values())
    print(f"{title}: median of {len(times)} is {median:.0f} ms, {median / frame_ms:.2f} frames")
    for name in sorted(times, key=times.__getitem__, reverse=True)[:listed]:
        print(f"  {name:32} {times[name]:5.0f} ms  {times[name] / frame_ms:.2f} frames", flush=True)


def measure_sliders_while_tracing(ui: AppPage, frame_ms: float) -> None:
    ui.change("app._session.go(position=0)")
    times = {}
    for slider in SLIDERS:
        for turn, key in enumerate(PRESSES):
            ui.change(f"app.pipeline = pipeline(key='{slider} {turn}')")  # needs a new graph
            if not slider_of(ui, slider).is_visible():
                ui.button(SLIDERS[slider][0]).click()
            slider_of(ui, slider).focus()
            ui.page.wait_for_timeout(delay := 150 + 50 * turn)
            press = partial(ui.page.keyboard.press, key)
            times[f"{slider}, after {delay} ms"] = lap(ui.page, ui.viewer, press)
    report("Sliders while a trace runs (target: 1 frame)", times, frame_ms)


def measure_quick_changes(ui: AppPage) -> None:
    print("Bursts of 20 changes that each need a new graph")
    for burst in range(3):
        ui.python("traces = graphs.traces")
        for change in range(20):
            ui.change(f"app.pipeline = replace(app.pipeline, drop_flags=['{burst} {change}'])")
            ui.page.wait_for_timeout(change % 3 * 100)  # some traces get under way
        print(f"  {ui.python(AFTER_A_BURST)}")


def click_lap(ui: AppPage, target: Any) -> float:
    target.hover()
    return lap(ui.page, ui.viewer, target.click)


def measure_presets(ui: AppPage, frame_ms: float) -> None:
    chosen, switched = {}, {}
    for name in presets.NAMES:
        ui.button("Presets").click()
        chosen[name] = click_lap(ui, ui.find(f'.ax-entry[data-name="{name}"]'))
        switched[name] = click_lap(ui, ui.find(".ax-card .ax-enabled input").last)
        ui.change("app._session.undo()")  # or the next preset would ask before it replaces this
    report("Choosing a preset (target: 3 frames)", chosen, frame_ms, len(chosen))
    report("Switching its last step (target: 3 frames)", switched, frame_ms)


def measure_steps(ui: AppPage, frame_ms: float, every: int) -> None:
    added, moved = {}, {}
    for name in list(STEP_TYPES)[::every]:
        ui.change("app.pipeline = ex.Pipeline([ex.Resize(480, 640, 'pad'), ex.Gamma(0.8, 1.25)])")
        ui.find(".ax-menus .ax-add").click()
        ui.find(".ax-picker input").fill(name)
        added[name] = click_lap(ui, ui.find(f'.ax-entry[data-name="{name}"]'))
        up = ui.find(f'.ax-step-{name} > .ax-row > button[title="Move up"]').last
        if up.is_enabled():
            moved[name] = click_lap(ui, up)
    report("Adding a step (target: 3 frames)", added, frame_ms)
    report("Moving it (target: 3 frames)", moved, frame_ms)


def measure_memory(ui: AppPage, folder: Path) -> None:
    folder.mkdir()
    for number in range(1000):
        shutil.copy(sample_data() / "images" / "coffee.jpg", folder / f"{number}.jpg")
    print("Kernel memory, MB")
    print(ui.python(MEMORY.format(folder=str(folder))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2, help="of the sliders")
    parser.add_argument(
        "--parts", nargs="*", choices=PARTS, default=PARTS[:-1], help="besides the sliders"
    )
    parser.add_argument("--every", type=int, default=4, help="adds each nth step; 1 adds all")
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
        frame_ms = measure_sliders(ui, options.rounds)
        print(f"One frame of interact is {frame_ms:.0f} ms")
        measure_sliders_while_tracing(ui, frame_ms)
        if "quick-changes" in options.parts:
            measure_quick_changes(ui)
        ui.python("app.close()")
        ui.run_in_notebook("app = ex.Explorer()\napp")
        ui = AppPage(page)
        if "presets" in options.parts:
            measure_presets(ui, frame_ms)
        if "steps" in options.parts:
            ui.change("app._session.adopt(app._session.first)")
            measure_steps(ui, frame_ms, options.every)
        if "memory" in options.parts:
            measure_memory(ui, Path(scratch, "copies"))


if __name__ == "__main__":
    main()
