import pytest

from wsc_jax.errors import UserError
from wsc_jax.fit.intake import SheetOptions
from wsc_jax.fit.intake.cells import split_cells


def split(cells, separators=(), **options):
    uses = {}
    for row, cell in enumerate(cells, 2):
        uses.setdefault(cell, []).append(row)
    return list(split_cells(uses, SheetOptions(separators=separators, **options), [])[cells[-1]])


@pytest.mark.parametrize(
    "cell",
    [
        "cat|dog",
        "cat | dog|",
        "cat or dog",
        "cat OR dog",
        "cat; dog",
        "cat, dog",
        "cat/dog",
        "cat\ndog",
        "['cat', 'dog']",
        '["cat", "dog"]',
        "['cat' 'dog']",
        "['cat'\n 'dog']",
        "[cat, dog]",
        "{'cat', 'dog'}",
        "('cat', 'dog')",
        "['cat', nan, 'dog']",
        "[np.str_('cat'), np.str_('dog')]",
        "array(['cat', 'dog'], dtype='<U3')",
    ],
)
def test_several_classes(cell):
    assert split(["cat", "dog", cell]) == ["cat", "dog"]


@pytest.mark.parametrize("cell", ["[]", "set()", "{}", "[nan]", "|", "#N/A"])
def test_no_class(cell):
    assert split([cell]) == []


@pytest.mark.parametrize(
    "cell", ["3.0|10", "[3, 10]", "[ 3 10]", "[ 3. 10.]", "3.000e+00|1E+01", "\uff13|10"]
)
def test_whole_numbers(cell):
    assert split([cell]) == ["3", "10"]


@pytest.mark.parametrize(
    "name",
    ["None", "NA", "N/A", "?", "Nan", "#1", "1.5", "007", "(other)", "T-shirt/top", "tench, Tinca"],
)
def test_names_that_stay_whole(name):
    assert split(["n", "a", "shirt", name]) == [name]


def test_a_class_seen_only_among_candidates():
    assert split(["cat", "cat or lynx"]) == ["cat", "lynx"]
    assert split(["cat", "dog", "cat, dog", "cat, lynx"]) == ["cat", "lynx"]
    assert split(["shirt", "T-shirt/top or shirt"]) == ["T-shirt/top", "shirt"]


def test_items_of_a_list_are_not_split():
    assert split(["black", "white", '["black or white", "a|b"]']) == ["black or white", "a|b"]


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["black or white", "black or white"], "or"),
        (["black or white", "red|blue"], "or"),
        (["cat, siamese", "cat"], ","),
        (["cat,dog", "dog,fox"], ","),
        (["pet/cat", "pet/dog"], "/"),
    ],
)
def test_an_unclear_separator_is_settled_by_the_flag(cells, separator):
    with pytest.raises(UserError, match=f"row 2.*--separator '{separator}'"):
        split(cells)
    assert len(split(cells[::-1], (separator,))) == 2
    assert split(cells[::-1], ("|",)) == cells[:1]


@pytest.mark.parametrize("cell", ["['cat'", "['cat', dog]", "[1 2 ... 9]", '{"name": ["cat"]}'])
def test_a_broken_list_is_refused(cell):
    with pytest.raises(UserError, match=r"row 2.*list"):
        split([cell])


@pytest.mark.parametrize(
    "cell",
    [
        "<NA>",
        "nan",
        "NaN",
        r"\N",
        "NULL",
        "null",
        "#NV",
        "#WERT!",
        "#¡VALOR!",
        "#\u041d/\u0414",
        "#N/D",
    ],
)
def test_what_tools_write_for_no_value_is_blank_unless_kept(cell):
    assert split(["cat", cell]) == []
    assert split(["cat", f"cat|{cell}"]) == ["cat"]
    assert split(["cat", cell], keep=(cell,)) == [cell]


@pytest.mark.parametrize("cell", ["None", "NA", "N/A", "?", "-1"])
def test_a_word_is_blank_on_request(cell):
    assert split(["cat", cell], blank=(cell,)) == []


@pytest.mark.parametrize("comma", ["\uff0c", "\u3001", "\uff1b"])
def test_full_width_commas_divide_candidates(comma):
    assert split(["猫", f"猫{comma}狗"]) == ["猫", "狗"]
