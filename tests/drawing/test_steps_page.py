import re
import runpy
from pathlib import Path

from explorer.steps import STEP_TYPES

DOCS = Path(__file__).parents[2] / "docs"


def test_the_page_of_steps_is_current_and_has_every_picture():
    text = (DOCS / "steps.md").read_text(encoding="utf-8")
    remedy = "Run: python docs/reference_tables.py --pictures"
    assert text == runpy.run_path(str(DOCS / "reference_tables.py"))["page"](), remedy
    shown = {DOCS / path for path in re.findall(r"!\[\w+\]\((.*?)\)", text)}
    assert len(shown) == len(STEP_TYPES)
    assert shown == set((DOCS / "images/steps").iterdir()), remedy
