"""Each limit gives a clear refusal, without the memory being spent."""

import struct
import tracemalloc

import numpy as np
import pytest

import explorer as ex
from tests.readers.scenes import kinds, noise, png, put, voc_xml

LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
REFUSED = {
    "deep json": ("annotations.json", "[" * 100_000, "too deep to be read"),
    "deep xml": ("a.xml", "<annotation>" + "<a>" * 50_000, "not valid XML"),
    "deep yaml": ("a.yaml", "names:\n" + "- " * 100_000, "too deep to be read"),
    "endless yaml": ("a.yaml", "names: &a [*a]", "too deep to be read"),
    "entity": ("a.xml", '<!DOCTYPE a [<!ENTITY e "x">]><annotation>&e;</annotation>', "entities"),
    "aliases": ("a.yaml", LAUGHS + "names: *a40", "nested aliases"),
}


def refused_within(megabytes, source, message):
    tracemalloc.start()
    try:
        with pytest.raises(ex.ExplorerError, match=message):
            ex.load(source)
        return tracemalloc.get_traced_memory()[1] < megabytes * 1e6
    finally:
        tracemalloc.stop()


@pytest.fixture(autouse=True)
def _imported():
    ex.load([ex.Sample(noise())])


@pytest.mark.parametrize("case", REFUSED)
def test_a_document_beyond_a_limit_is_refused(tmp_path, case):
    name, text, message = REFUSED[case]
    put(tmp_path / "a.jpg")
    assert refused_within(20, put(tmp_path / name, text), f"{name}.*{message}")


def test_an_annotation_file_above_4_gb_is_not_read(tmp_path):
    with put(tmp_path / "a.json", '{"images": [').open("ab") as sparse:
        sparse.truncate(4_000_000_001)
    assert refused_within(20, tmp_path / "a.json", "limit of 4 GB")


def test_an_image_above_250_megapixels_is_left_out(tmp_path):
    content = png(noise())
    put(tmp_path / "a.png", content[:16] + struct.pack(">II", 16000, 16000) + content[24:])
    bitmap = put(tmp_path / "b.bmp").read_bytes()
    put(tmp_path / "b.bmp", bitmap[:18] + struct.pack("<ii", 16000, 16000) + bitmap[26:])
    assert refused_within(20, tmp_path, "16000x16000, above the limit of 250 megapixels")
    put(tmp_path / "c.png")
    assert kinds(ex.load(tmp_path)) == ["limit", "limit"]


def test_an_image_with_too_many_boxes_is_left_out(tmp_path):
    for stem, count in (("a", 100_001), ("b", 1)):
        put(tmp_path / f"{stem}.jpg")
        put(tmp_path / f"{stem}.txt", "0 .5 .5 .1 .1\n" * count)
    data = ex.load(tmp_path)
    assert len(data) == 1 and "limit of 100,000" in str(data.problems[0])
    with pytest.raises(ex.ExplorerError, match="limit of 100,000"):
        ex.load([ex.Sample(noise(), boxes=np.ones((100_001, 4)))])


def test_link_loops_end(tmp_path):
    put(tmp_path / "set/a/1.jpg")
    for name, target in {"a/up": "..", "a/here": ".", "a/out": "../..", "self": "self"}.items():
        (tmp_path / "set" / name).symlink_to(target)
    for source in ("set", "set/**/*.jpg"):
        assert [record.name for record in ex.load(tmp_path / source).records] == ["a/1.jpg"]


def test_a_yaml_tag_is_never_run(tmp_path):
    put(tmp_path / "a.jpg")
    put(tmp_path / "a.txt", "0 .5 .5 .1 .1")
    put(tmp_path / "a.yaml", f"names: !!python/object/apply:os.mkdir [{tmp_path}/made]")
    assert len(ex.load(tmp_path)) == 1 and not (tmp_path / "made").exists()


def test_names_stay_text_and_cannot_fake_a_line(tmp_path):
    name = "<b>'\"\n{__import__('os')}"
    put(tmp_path / f"{name}\x1b.jpg")
    put(tmp_path / f"{name}\x1b.xml", voc_xml([(name, [1, 1, 5, 5]), (name, [1, 1, 1, 1])]))
    data = ex.load(tmp_path)
    assert (data.classes, data[0].name) == ([name], f"{name}\x1b.jpg")
    assert str(data.problems[0]).isprintable()
