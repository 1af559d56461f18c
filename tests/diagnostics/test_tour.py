import re

import numpy as np
import pytest

from tests.notebooks import run_notebook


@pytest.mark.slow
def test_the_tour_runs_from_loading_to_the_exported_module(tmp_path):
    (tmp_path / "my_pipeline.py").write_text("raise ImportError('another one')")
    shown = run_notebook("explore", tmp_path)
    assert "application/vnd.jupyter.widget-view+json" in shown["app"]
    for cell in ("look", "apply", "scan", "worst"):
        assert "data:image/png" in shown[cell]["text/html"]
    assert "Scan of 8 samples" in shown["scan"]["text/plain"]
    assert "image  float16  (4, 384, 384, 3)" in shown["use"]["stdout"]
    module, preview = (
        np.array(re.findall(r"[\d.]+", text), float)
        for text in shown["same"]["stdout"].split("Preview")
    )
    assert len(module) >= 4
    np.testing.assert_allclose(module, preview, atol=1e-3)
    assert shown["back"]["text/plain"] == "True"
    noise = "".join(out.get("stderr", "") for out in shown.values()).lower()
    assert "warning" not in noise and "cuda" not in noise
    assert [file.name for file in tmp_path.iterdir()] == ["my_pipeline.py"]
