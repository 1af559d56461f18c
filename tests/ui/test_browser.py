"""The app in real JupyterLab and Chromium, judged by what is painted. All share one JupyterLab."""

import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from explorer.drawing.shapes import LEFT, RIGHT
from tests.lab import Lab, wait_until
from tests.ui.page import PATIENCE_MS, AppPage
from tests.ui.scenes import BLUE, GRAY, RED, TAG, gamma, write_painted

expect.set_options(timeout=PATIENCE_MS)
BRICK = (230, 159, 0)  # the first class's colour
# Training would take most of a minute, and tests/ui/test_model.py does it.
FOUND_TRIALS = """
from explorer.diagnostics.model import TrialsReport
from explorer.ui.state.basis import Basis
app._views["Model"]._pages["Which steps help"].found = Basis.of(app._session), TrialsReport(
    pipeline=app.pipeline, data=app.data, metric="accuracy", samples=8, at_chance=False,
    failures={}, progress=1, seconds_left=0, epochs=1, seeds=[0], runs={"all": {}, "flip": {}},
)
app._session.changed()
"""


@pytest.fixture(scope="module")
def lab(browser, painted, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab"), painted, browser=browser) as lab:
        lab.page = lab.open(width=1366, height=768)
        yield lab


@pytest.fixture
def ui(lab):
    """The app's first sample, under a Resize and a Gamma that change nothing."""
    ui = AppPage(lab.page)
    ui.change(
        "app._panels.open('Steps'); app._tabs.open('Preview')\n"
        "app.pipeline = ex.Pipeline([ex.Resize(200, 300), ex.Gamma(1, 1)], batch_size=3)\n"
        "app._session.go(position=0, epoch=0, training=True)"
    )
    ui.button("Fit").click()
    yield ui
    # The app recovers from this one, which a busy machine can cause at any time.
    assert [error for error in lab.page_errors if "Failed to initialize" not in str(error)] == []


def near(colour, within=4):
    return pytest.approx(colour, abs=within)


def shows(ui, pane, x, y, colour, **options):
    """Waits until a pane has this colour at a point of its picture."""
    wait_until(lambda: ui.colour_at(pane, x, y, **options)[:3] == near(colour), f"{colour}")


def test_tune_export_and_train_on_what_was_shown(ui, lab):
    assert ui.colour_at(1, 150, 20)[:3] == near(GRAY)
    handle = ui.setting("Gamma", "high").locator(".noUi-handle")
    handle.hover()
    ui.page.mouse.down()
    with ui.redrawn():  # while the button is still down
        ui.page.mouse.move(handle.bounding_box()["x"] + 30, handle.bounding_box()["y"], steps=3)
    ui.page.mouse.move(700, handle.bounding_box()["y"], steps=40)
    ui.page.mouse.up()
    expect(ui.setting("Gamma", "high").locator("input")).to_have_value("3")
    ui.button("Export", ".ax-toolbar").click()
    expect(ui.find(".ax-verdict.ax-done")).to_contain_text("Wrote my_pipeline")
    expect(ui.find(".ax-batch")).to_contain_text("imagefloat32 [3, 200, 300, 3]")

    code = """
import numpy, my_pipeline
numpy.save("shown", app._viewer.shown.panes[1].picture.values)
batch = next(iter(my_pipeline.make_dataset(epochs=1, shuffle=False)))
numpy.save("trained", batch["image"][0])
print(my_pipeline.CONFIG["steps"][1]["high"])
"""
    assert ui.python(code) == "3.0"
    trained = np.load(lab.folder / "trained.npy")
    np.testing.assert_allclose(np.load(lab.folder / "shown.npy"), trained, atol=0.0255)
    assert trained[20, 150, 0] < 120
    for x, y in ((150, 20), (50, 80), (265, 170)):
        assert ui.colour_at(1, x, y)[:3] == near(trained[y, x].tolist())


def test_an_impossible_setting_is_explained_over_the_last_picture(ui):
    ui.enter(ui.setting("Resize", "height").locator("input"), 0)
    expect(ui.find(".ax-problem")).to_contain_text("Resize: height is 0")
    assert ui.colour_at(1, 50, 80)[:3] == near(RED)


def test_sliders_do_not_round_what_they_were_given(ui):
    ui.change("app.pipeline = ex.Pipeline([ex.RandomResizedCrop(200, 300), ex.Gamma(0.125, 1)])")
    ui.enter(ui.setting("Gamma", "high").locator("input"), 7.777)
    ratio = ui.setting("RandomResizedCrop", "ratio")
    ratio.locator(".noUi-handle").first.press("ArrowRight")
    expect(ratio.locator("input").first).to_have_value("0.76")
    assert ui.python("crop, gamma = app.pipeline.steps; print(crop.ratio, gamma)") == (
        f"(0.76, {4 / 3}) Gamma(low=0.125, high=7.777)"
    )


def test_overlays_lie_on_their_objects_and_can_be_switched(ui):
    ui.change("app.pipeline = ex.Pipeline([ex.Flip(1), ex.Crop(200, 200, position=(1, 0))])")
    size = {"size": (200, 200), "layer": "overlay"}
    assert ui.colour_at(1, 150, 80, **size) == near((*BRICK, 51))
    assert ui.colour_at(1, 100, 80, **size)[3] == 0
    assert ui.colour_at(0, 220, 20, layer="overlay") == near((0, 0, 0, 128))  # cropped away
    ui.find(".ax-layer-mask [type=range]").fill("0.8")
    assert ui.colour_at(1, 150, 80, **size)[3] == 204
    for layer in ("mask", "outline"):
        ui.find(f".ax-layer-{layer} [type=checkbox]").uncheck()
    assert ui.colour_at(1, 150, 80, **size)[3] == 0
    assert ui.colour_at(1, 120, 80, **size)[3] > 200  # the box's left edge
    for layer in ("mask", "outline"):
        ui.find(f".ax-layer-{layer} [type=checkbox]").check()
    expect(ui.find(".ax-legend")).to_contain_text(TAG)
    expect(ui.find("img")).to_have_count(0)


def test_zoom_reaches_exact_pixels_and_reads_them_out(ui):
    ui.point_at(1, 79.5, 80.5)
    ui.page.mouse.wheel(0, -4000)
    expect(ui.find(".ax-magnified").nth(1)).to_have_text("6400%")
    readout = ui.find(".ax-readout").nth(1)
    expect(readout).to_contain_text(re.compile(r"x (78|79|80), y (79|80|81): "))
    # A JPEG would blur the edge of the red rectangle.
    wait_until(lambda: ui.colours_of(1) == {GRAY, RED}, "exact pixels")
    stage = ui.find(".ax-stage").nth(1).bounding_box()
    ui.page.mouse.down()
    ui.page.mouse.move(stage["x"] + 510, stage["y"] + 200, steps=4)
    ui.page.mouse.up()
    wait_until(lambda: ui.colours_of(1) == {RED}, "the pan")
    ui.find(".ax-stage").nth(1).hover()
    expect(readout).to_contain_text("mask 1: brick\nbrick [20.00, 40.00, 80.00, 120.00]")
    ui.button("Fit").click()
    assert ui.colour_at(1, 265, 170)[:3] == near(BLUE)


def test_keys_step_draw_and_undo(ui):
    ui.find(".ax-stage").first.click()
    ui.page.keyboard.press("ArrowRight")
    shows(ui, 1, 150, 30, RED)
    ui.page.keyboard.press("n")
    expect(ui.panes.nth(1)).to_contain_text("epoch 1")
    ui.change("app.pipeline = ex.Pipeline([ex.Resize(20, 30)])")
    ui.page.keyboard.press("Control+z")
    expect(ui.panes.nth(1)).to_contain_text("[200, 300, 3]")


def test_keys_reach_the_panels_the_cards_the_views_and_the_picker(ui):
    press = ui.page.keyboard.press
    ui.find(".ax-stage").first.click()
    press("3")
    ui.find(".ax-setting-precision").wait_for()
    press("Tab")
    expect(ui.find(".ax-side > .ax-pages :focus")).to_be_visible()
    press("Escape")
    press("2")
    ui.find(".ax-step-Gamma").wait_for()
    for key, name in [("j", "Resize"), ("j", "Gamma"), ("k", "Resize")]:
        press(key)
        expect(ui.button(name)).to_be_focused()
    for key, view in [("v", "Draws"), ("Shift+V", "Preview")]:
        press(key)
        ui.find(f'.ax-viewer[data-view="{view}"]').wait_for()
    press("a")
    expect(ui.find(".ax-picker input")).to_be_focused()
    press("Escape")
    expect(ui.find(".ax-picker")).to_have_count(0)


def test_the_picker_knows_other_names_and_adds_the_step_set_up_that_way(ui):
    ui.button("Add a step").click()
    meant = {
        "pad": "Pad",
        "flip horizontal": "Flip",
        "translate": "Affine",
        "rotate": "Affine",
        "cutout": "Erase",
        "greyscale": "Grayscale",
        "blur": "GaussianBlur",
        "sliding window": "Tiles",
        "sahi": "Tiles",
        "A.PadIfNeeded(512, 512)": "Pad",
        "keras.layers.RandomZoom": "Affine",
        "center_crop": "Crop",
        "letterb": "Resize",
    }
    for typed, name in meant.items():
        ui.find(".ax-picker input").fill(typed)
        assert (typed, ui.find(".ax-best b").text_content()) == (typed, name)
    expect(ui.find(".ax-best")).to_contain_text("fit pad")
    with ui.redrawn():
        ui.page.keyboard.press("Enter")
    assert ui.python("print(app.pipeline.steps[1].fit)") == "pad"


def test_a_picture_says_when_it_is_being_drawn_or_is_not_current(ui):
    sign, high = ui.find(".ax-sign"), ui.setting("Gamma", "high").locator("input[type=text]")
    expect(sign).to_be_hidden()
    ui.enter(high, "much")
    expect(sign).to_be_visible()
    ui.python(
        "import time; view = app._views['Preview']\n"
        "view.frame = lambda: (time.sleep(1.5), vars(view).pop('frame'), view.frame())[2]"
    )
    ui.enter(high, 2)
    words = "place => getComputedStyle(place, '::after').content"
    wait_until(lambda: "Drawing" in ui.find(".ax-picture-place").evaluate(words), "the sign")
    expect(ui.find(".ax-busy")).to_have_count(0)
    expect(sign).to_be_hidden()


def cells(ui):
    return ui.page.evaluate(
        "jupyterapp.shell.currentWidget.content.widgets.map(cell => cell.model.type)"
    )


def has_focus(ui):
    return ui.root.evaluate("app => app.contains(document.activeElement)")


def test_keys_pressed_in_the_app_stay_in_it(ui):
    before, fit = cells(ui), ui.setting("Resize", "align").locator("select")
    for control in (fit, ui.button("Draw again"), ui.find(".ax-enabled input").first):
        control.focus()
        for key in "mxddb":
            ui.page.keyboard.press(key)
        expect(control).to_be_focused()
    fit.press("ArrowDown")
    wait_until(lambda: ui.python("print(app.pipeline.steps[0].align)") != "center", "the choice")
    expect(fit).to_be_focused()
    assert cells(ui) == before


def test_the_focus_survives_moving_and_removing_and_undo_follows(ui):
    def steps_become(names):
        expect(ui.find(".ax-title")).to_have_text(names)
        wait_until(lambda: has_focus(ui), "the focus")

    ui.change("app.pipeline = ex.Pipeline([ex.Gamma(1, 1), ex.Grayscale(0), ex.Gamma(1, 1)])")
    ui.find(".ax-card [title='Move down']").first.click()
    steps_become(["Grayscale", "Gamma", "Gamma"])
    expect(ui.find(".ax-card [title='Move down']").nth(1)).to_be_focused()
    ui.find(".ax-step-Grayscale [title='Remove this step']").click()
    steps_become(["Gamma", "Gamma"])
    ui.page.keyboard.press("Control+z")
    steps_become(["Grayscale", "Gamma", "Gamma"])
    ui.page.keyboard.press("Control+z")
    steps_become(["Gamma", "Grayscale", "Gamma"])


def test_a_number_box_reads_what_is_typed_and_undoes(ui):
    box = ui.setting("Resize", "width").locator("input")
    for typed, shown in (("300.7", "300.7"), ("1e2", "100")):
        box.select_text()
        ui.page.keyboard.type(f"{typed}\n")
        expect(ui.setting("Resize", "width").locator(".ax-refusal:visible")).to_have_count(
            int(shown == "300.7")
        )
        expect(box).to_have_value(shown)
    box.press("ArrowUp")
    expect(ui.panes.nth(1)).to_contain_text("[200, 101, 3]")
    ui.page.keyboard.type("9")
    for shown in ("101", "100", "300.7", "300"):  # first what was not yet entered
        box.press("Control+z")
        expect(box).to_have_value(shown)
    expect(ui.panes.nth(1)).to_contain_text("[200, 300, 3]")


def test_a_step_is_found_by_its_sentence_and_its_card_comes_into_sight(ui):
    ui.change("app.pipeline = ex.Pipeline([ex.Gamma(1, 1, enabled=False)] * 11)")
    ui.button("Add a step").click()
    expect(ui.find(".ax-picker input")).to_be_focused()
    ui.page.keyboard.type("luminance three")
    expect(ui.find(".ax-entry:visible b")).to_have_text(["Grayscale"])
    ui.find(".ax-entry:visible img").wait_for()
    ui.page.keyboard.press("Enter")
    expect(ui.setting("Grayscale", "when")).to_be_in_viewport(ratio=1)
    wait_until(lambda: has_focus(ui), "the focus")


def test_grids_open_a_draw(ui):
    ui.change("app.pipeline = ex.Pipeline([ex.Resize(200, 300), ex.Gamma(0.5, 2)])")
    ui.view("Extremes")
    for pane, exponent in enumerate((0.5, 1.25, 2)):
        assert ui.colour_at(pane, 150, 20)[0] == near(gamma(128, exponent))
    ui.view("Samples")
    ui.panes.nth(1).click()
    expect(ui.panes.first).to_contain_text("Source: b.png")
    ui.view("Draws")
    level = ui.colour_at(7, 150, 150)[0]
    ui.panes.nth(7).click()
    expect(ui.panes.nth(1)).to_contain_text("Result: epoch 7")
    shows(ui, 1, 150, 150, (level,) * 3)


def test_strip_tone_compare_and_code(ui):
    ui.view("Compare")
    ui.button("Pin current").click()
    for name in ("high", "low"):
        ui.enter(ui.setting("Gamma", name).locator("input"), 2)
    shows(ui, 1, 150, 20, (64, 64, 64))
    assert ui.colour_at(0, 150, 20)[:3] == near(GRAY)
    ui.view("Step strip")
    assert [ui.colour_at(pane, 150, 20)[0] for pane in range(3)] == near([128, 128, 64])
    ui.view("Tone")
    expect(ui.panes.nth(1)).to_contain_text("Gray 128 becomes 64 to 64")
    assert BRICK in ui.colours_of(1)  # the curve is drawn in it
    ui.view("Code")
    expect(ui.find(".ax-code")).to_contain_text("low=2.0, high=2.0")


def test_precision_and_its_png(ui):
    ui.go_to(3)
    ui.view("Precision")
    expect(ui.find(".ax-headline")).to_contain_text("In bfloat16")
    expect(ui.find(".ax-bad").first).to_contain_text("1.00 px, IoU 0.500")
    wait_until(lambda: {GRAY, BLUE} == ui.colours_of(1), "the magnified box")
    with ui.page.expect_download() as download:
        ui.button("Save PNG").click()
    assert download.value.suggested_filename == "precision-c.png"
    with Image.open(download.value.path()) as saved:
        assert {GRAY, BLUE} <= {colour for _, colour in saved.convert("RGB").getcolors(10**6)}


def test_a_png_has_the_swatch_of_the_padding(ui):
    def gray_pixels():
        with ui.page.expect_download() as download:
            ui.button("Save PNG").click()
        with Image.open(download.value.path()) as saved:
            legend = np.asarray(saved.convert("RGB"))[-26:]
        return (legend == 0x96).all(axis=2).sum()

    without = gray_pixels()
    ui.change("app.pipeline = ex.Pipeline([ex.Resize(200, 400, fit='pad')])")
    assert gray_pixels() >= without + 20


def test_a_box_format_is_applied_only_by_its_button(ui):
    ui.view("Box formats")
    expect(ui.panes.first).to_contain_text("1. xywh (in use)")
    other = ui.panes.filter(has_text=". center_xywh")
    other.locator(".ax-stage").dblclick()
    other.locator(".ax-stage").drag_to(ui.panes.first)
    assert ui.python("print(app.data.box_format)") == "xywh"
    other.get_by_text("Use").click()
    expect(ui.find(".ax-marked")).to_contain_text("center_xywh (in use)")
    assert ui.python("print(app.data[0].boxes[0].tolist())") == "[0.0, 0.0, 50.0, 80.0]"
    ui.page.keyboard.press("Control+z")
    expect(ui.find(".ax-marked")).to_contain_text("1. xywh")


def test_the_scan_leads_to_a_sample_and_has_plots(ui):
    ui.change("app.pipeline = ex.Pipeline([ex.Crop(200, 220, position=(0, 0))], batch_size=3)")
    ui.view("Scan")
    expect(ui.find(".ax-tables")).to_contain_text("Of 4 boxes, 50% are dropped")
    ui.find("tr").filter(has_text="Left without boxes").filter(has_text="c.png").click()
    expect(ui.panes.first).to_contain_text("Source: c.png")
    ui.button("Plots").click()
    ui.find(".ax-figure").wait_for()
    wait_until(lambda: (213, 94, 0) in ui.colours_of(0), "the bars of dropped boxes")


def test_a_prediction_is_painted_and_a_verdict_switches_its_step_off(ui):
    ui.change("app.model = lambda _: ([[[120, 10, 180, 40]]], [[0.9]], [[0]])")
    expect(ui.panes.nth(3)).to_contain_text("1 box with a score")
    wait_until(lambda: ui.colour_at(3, 150, 40, layer="overlay")[3] > 100, "the predicted box")
    assert ui.colour_at(1, 150, 40, layer="overlay")[3] == 0
    ui.change("app.model = None; app.pipeline = ex.Pipeline([ex.Resize(200, 300), ex.Flip()])")
    ui.view("Model")
    tops = ui.find(".ax-main > .ax-tabs button").evaluate_all(
        "all => all.map(tab => tab.getBoundingClientRect().top)"
    )
    assert len(set(tops)) == 1
    ui.change(FOUND_TRIALS)
    ui.find("tr").filter(has_text="flip").get_by_text("Switch off").click()
    expect(ui.find(".ax-step-Flip .ax-enabled input")).not_to_be_checked()
    expect(ui.find(".ax-headline")).to_contain_text("out of date")
    ui.page.keyboard.press("Control+z")
    expect(ui.find(".ax-step-Flip .ax-enabled input")).to_be_checked()


def test_nothing_is_cut_off_and_the_picture_stays_in_view(ui):
    ui.change("app.pipeline = ex.Pipeline([ex.Resize(200, 300), ex.Affine(), ex.Erase()])")
    for panel in ("Data", "Output", "Loader", "Export", "Steps"):
        ui.panel(panel)
        expect(ui.find(".ax-side > .ax-tabs .ax-current")).to_have_text([panel])
        cut_off = ui.find(".ax-label:visible, button:visible").evaluate_all(
            "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.textContent)"
        )
        assert cut_off == []
    ui.setting("Erase", "when").locator("select").click()
    ui.page.keyboard.press("Escape")
    expect(ui.viewer).to_be_in_viewport(ratio=1)


def test_opened_data_and_tuning_survive_a_restart(ui, lab):
    write_painted(lab.folder / "mine")
    ui.enter(ui.setting("Resize", "width").locator("input"), 123)
    ui.panel("Data")
    ui.enter(ui.find(".ax-path input"), "mine")
    expect(ui.find(".ax-message")).to_contain_text("Opened 3 samples as coco")
    ui.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(ui.find(".ax-side")).to_be_hidden()
    assert "Run its cell" in ui.root.evaluate("app => getComputedStyle(app, '::before').content")
    ui.root.click()
    ui.page.keyboard.press("Shift+Enter")
    expect(ui.find(".ax-message")).to_contain_text("as you left it")
    expect(ui.panes.nth(1)).to_contain_text("[200, 123, 3]")
    assert ui.python("print(app.data.root.name)") == "mine"


def test_two_apps_do_not_disturb_each_other(ui):
    # The second one's script loads too late, as on a busy machine, and is deaf to the kernel.
    ui.page.evaluate(
        """() => {
            const timeout = AbortSignal.timeout;
            AbortSignal.timeout = () => {
                AbortSignal.timeout = timeout;
                return {addEventListener: (_, giveUp) => giveUp()};
            };
        }"""
    )
    ui.run_in_notebook("other = ex.Explorer(data, app.pipeline)\nfirst = other._viewer\nother")
    other, serial = AppPage(ui.page, 1), ui.serial
    other.enter(other.setting("Resize", "width").locator("input"), 77)
    other.find(".ax-stage").first.click()
    ui.page.keyboard.press("ArrowRight")
    expect(other.panes.first).to_contain_text("b.png")
    expect(other.panes.nth(1)).to_contain_text("[200, 77, 3]")
    assert ui.python("print(app.pipeline.steps[0].width, app._session.draw.position)") == "300 0"
    assert ui.serial == serial
    assert ui.python("print(other._viewer is first)") == "False"


def test_points_objects_and_a_pair_are_painted(ui):
    ui.change("""
import numpy
mask = numpy.zeros((1, 200, 300), bool)
mask[0, 120:180, 20:120] = True
image = numpy.zeros((200, 300, 3), "uint8")
posed = ex.Sample(
    image, boxes=[[10, 10, 290, 190]], keypoints=[[[60, 50, 2], [200, 80, 2]]],
    flip_pairs=[(0, 1)], object_masks=mask, paired={"target": image + 200},
)
painted_data, choice = app._session._datasets, app._session.choice
app._session._datasets = ex.ui.state.data_choice.Datasets([posed])
app._session.use(ex.Pipeline([ex.Flip(1)]))
app._session.choose_data(ex.ui.state.data_choice.DataChoice(), afresh=True)""")
    try:
        expect(ui.panes).to_have_count(4)
        shows(ui, 3, 150, 100, (200, 200, 200))
        # In the mirror, the first point lies where the second one's image is.
        for pane, x, y, pen in [(0, 60, 50, LEFT), (2, 100, 80, LEFT), (2, 240, 50, RIGHT)]:
            shows(ui, pane, x, y, pen.colour, layer="overlay")
        shows(ui, 2, 230, 150, BRICK, layer="overlay")
        ui.point_at(2, 241, 51)
        expect(ui.panes.nth(2).locator(".ax-readout")).to_contain_text("visibility 2: (240, 50)")
    finally:
        ui.change(
            "app._session._datasets = painted_data\napp._session.choose_data(choice, afresh=True)"
        )
