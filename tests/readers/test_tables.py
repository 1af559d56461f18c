"""Tables and text files that could be misread without a sign."""

import pytest

import explorer as ex
from tests.readers.scenes import blocks, put, voc_xml

HEADER = "filename,class,xmin,ymin,xmax,ymax\n"


@pytest.fixture
def load(tmp_path):
    for name in "ab":
        put(tmp_path / f"{name}.png")

    def with_table(content, **arguments):
        put(tmp_path / "boxes.csv", content)
        return ex.load(tmp_path, **arguments)

    return with_table


def names(data):
    return [data.classes[label] for record in data.records for label in record.labels]


def decision(data, argument):
    return next(each for each in data.decisions if each.argument == argument)


@pytest.mark.parametrize("faulty", [(2,), (4,), (0,), (1, 3), (2, 3)])
@pytest.mark.parametrize("end", ["", "\n"])
def test_an_open_quote_spoils_only_its_own_row(load, faulty, end):
    rows = [f"b.png,{chr(34) * (n in faulty)}pipe,1,1,9,{9 + n}" for n in range(5)]
    data = load(HEADER + "\n".join(rows) + end)
    assert data.records[0].boxes[:, 3].tolist() == [9 + n for n in range(5) if n not in faulty]
    assert [(p.kind, p.row) for p in data.problems] == [("bad_row", n + 2) for n in faulty]


def test_a_cell_may_hold_line_breaks_and_inches(load):
    data = load(HEADER + 'a.png,"two\nlines, long",1,1,9,9\na.png,12" pipe,1,1,9,9')
    assert (names(data), data.problems) == (["two\nlines, long", '12" pipe'], [])


def test_a_class_column_of_another_name_is_found_and_noted(load):
    text = "file,source,species,age,x,y,w,h\na.png,zoo,cat,1,1,1,4,4\nb.png,web,dog,2,1,1,4,4"
    data = load(text)
    label = decision(data, "label")
    assert (names(data), label.alternatives) == (["cat", "dog"], ("source", "age", False))
    assert any("'species'" in note and "label=" in note for note in data.notes)
    assert names(load(text, label="Age")) == ["1", "2"]
    assert names(load(text, label=False)) == ["object"] * 2


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1251", "кошка"), ("shift_jis", "ねこ"), ("utf_16_le", "ねこœç")]
)
def test_text_that_is_not_unicode_is_noted_and_can_be_named(load, encoding, name):
    content = f"{HEADER}a.png,{name},1,1,9,9\n".encode(encoding)
    data = load(content)
    assert any("Windows-1252: boxes.csv. encoding=" in note for note in data.notes)
    assert encoding in decision(data, "encoding").alternatives
    assert names(load(content, encoding=encoding)) == [name]
    with pytest.raises(ex.ExplorerError, match=r"boxes\.csv: is not utf-8 text"):
        load(content, encoding="utf-8")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16", "utf-32"])
@pytest.mark.parametrize("name", ["café", "ÄÖÜß", "Straße €", "œuf…"])
def test_the_shortest_class_list_keeps_its_letters(tmp_path, encoding, name):
    put(tmp_path / "a.png")
    put(tmp_path / "a.txt", "0 .5 .5 .2 .2")
    put(tmp_path / "classes.txt", name.encode(encoding))
    data = ex.load(tmp_path)
    assert data.classes == [name]
    assert any("Not Unicode" in note for note in data.notes) == (encoding == "cp1252")


@pytest.mark.parametrize(
    ("declared", "real", "name"),
    [
        ("Shift_JIS", "shift_jis", "ねこ"),
        ("GBK", "gbk", "小狗"),
        ("windows-1251", "cp1251", "кошка"),
        ("ISO-8859-1", "utf-8", "café"),
        ("UTF-8", "cp1252", "café"),
        ("nonsense", "cp1252", "café"),
    ],
)
def test_xml_is_read_as_it_declares_unless_it_was_saved_again(tmp_path, declared, real, name):
    put(tmp_path / "a.png")
    text = f"<?xml version='1.0' encoding='{declared}'?>" + voc_xml([(name, [1, 1, 5, 5])])
    put(tmp_path / "a.xml", text.encode(real))
    assert ex.load(tmp_path).classes == [name]


@pytest.mark.parametrize(
    ("text", "what"), [("", "holds no rows"), (HEADER, "a header and no rows")]
)
def test_a_table_without_rows_is_a_problem(tmp_path, load, text, what):
    data = load(text)
    [problem] = data.problems
    assert (len(data), problem.kind, problem.file) == (2, "empty_file", "boxes.csv")
    with pytest.raises(ex.ExplorerError, match=what):
        ex.load(tmp_path / "boxes.csv")


@pytest.mark.parametrize(
    ("written", "kept", "offered", "labels"),
    [
        (["1", "2", "10"], ["1", "10", "2"], ["1", "2", "10"], [0, 1, 2]),
        (["Cat", "cat", "dog"], ["Cat", "cat", "dog"], ["Cat", "dog"], [0, 0, 1]),
        (["1", "1.0", "2"], ["1", "1.0", "2"], ["1", "2"], [0, 0, 1]),
    ],
)
@pytest.mark.parametrize("layout", ["table", "folders"])
def test_doubtful_class_names_stay_and_a_list_is_offered(
    tmp_path, layout, written, kept, offered, labels
):
    files = [
        f"{name}/{n}.png" if layout == "folders" else f"{n}.png" for n, name in enumerate(written)
    ]
    for file in files:
        put(tmp_path / file)
    if layout == "table":
        put(
            tmp_path / "a.csv",
            HEADER + "".join(f"{n}.png,{c},1,1,9,9\n" for n, c in enumerate(written)),
        )
    data = ex.load(tmp_path)
    assert (data.classes, decision(data, "classes").alternatives) == (kept, (offered,))
    assert any("classes=" in note for note in data.notes)
    data = ex.load(tmp_path, classes=offered)
    found = {r.name: r.labels[0] if r.label is None else r.label for r in data.records}
    assert (data.classes, [found[file] for file in files], data.problems) == (offered, labels, [])


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("name,r,g,b\nowl,250,0,0\nsky,0,0,0\nTotal,250,0,0", {0: "owl", 1: "sky"}),
        ("r,g,b\n250,0,0\n0,0,0", {0: "0", 1: "1"}),
        ("name,r,g,b\nowl,250,0,0\nbat,n/a,9,9\nsky,0,0,0", {0: "owl", 1: "bat", 2: "sky"}),
    ],
)
def test_a_colour_table_keeps_its_order_whatever_a_row_lacks(tmp_path, text, named):
    put(tmp_path / "images/a.jpg")
    put(tmp_path / "masks/a.png", blocks([250, 0, 0], [0, 0, 0]))
    put(tmp_path / "class_dict.csv", text)
    data = ex.load(tmp_path)
    assert (data.mask_classes, data[0].mask[0, [0, -1]].tolist()) == (named, [0, max(named)])
