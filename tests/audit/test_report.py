import io

import numpy as np
import pytest
from PIL import Image

import explorer as ex
from tests.audit import functions as f

HOSTILE = "<script>alert(1)</script> $\\notacommand{$"


def audit(function, progress=False):
    return ex.audit(
        function,
        "xyxy",
        layout="dict",
        pixels="uint8",
        sizes=[(96, 128)],
        draws=2,
        progress=progress,
    )


def red_pixels(png):
    pixels = np.asarray(Image.open(png).convert("RGB")).astype(int)
    return int((np.abs(pixels - (224, 0, 0)).max(axis=2) < 20).sum())


@pytest.mark.slow
@pytest.mark.usefixtures("float32_alone")
def test_a_faulty_box_is_drawn_in_the_picture_and_the_saved_sheet(tmp_path):
    report = audit(f.keeping("boxes", f.mirror))
    assert red_pixels(io.BytesIO(report.findings[0].picture)) > 500
    assert report._repr_html_().count("data:image/png") == 1
    report.save(tmp_path / "audit.png")
    assert red_pixels(tmp_path / "audit.png") > 500
    with pytest.raises(ex.ExplorerError, match="exists already"):
        report.save(tmp_path / "audit.png")
    with pytest.raises(ex.ExplorerError, match=r"ending in \.png"):
        report.save(tmp_path / "audit.jpg")
    audit(f.mirror).save(tmp_path / "audit.png", overwrite=True)
    assert red_pixels(tmp_path / "audit.png") == 0


@pytest.mark.slow
def test_an_error_message_stays_text(tmp_path):
    def fails(sample):
        raise ValueError(HOSTILE)

    report = audit(fails)
    assert HOSTILE in str(report) and isinstance(report.findings[0].error, ValueError)
    assert "<script>" not in report._repr_html_() and "&lt;script&gt;" in report._repr_html_()
    report.save(tmp_path / "audit.png")
    assert Image.open(tmp_path / "audit.png").height > 300


def test_progress_is_shown_unless_it_is_switched_off(capsys):
    audit(f.mirror)
    assert "Audit" not in capsys.readouterr().err
    audit(f.mirror, progress=True)
    assert "mixed_bfloat16" in capsys.readouterr().err
