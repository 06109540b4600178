"""Seeded properties of the CSV readers: the same numbers, or a message with the cause."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icm import InputError
from icm.analysis.columns import read_columns
from icm.logs.tables import Table

TITLES = ["step", "return", "success"]
returns = st.floats(-1e7, 1e7).map(lambda value: round(value, 4) + 0.0)
tables = st.dictionaries(
    st.integers(1, 10**8), st.tuples(returns, st.sampled_from([0, 1, None])), min_size=1, max_size=5
)


@st.composite
def resaved(draw):
    """The rows, and the file that a spreadsheet made of them."""
    rows = [(step, *rest) for step, rest in sorted(draw(tables).items())]
    decimal, thousands = draw(
        st.sampled_from([(".", ""), (",", ""), (".", ","), (",", "."), (",", "\u00a0"), (".", "'")])
    )
    marks = str.maketrans({".": decimal, ",": thousands})
    truth = draw(st.sampled_from([("0", "1"), ("FALSE", "TRUE")]))
    spell = draw(st.sampled_from([str.lower, str.upper, str.title, " {} ".format]))
    lines = [
        [f"{step:,}".translate(marks), f"{value:,.4f}".translate(marks), "" if success is None else truth[success]]
        for step, value, success in draw(st.permutations(rows))
    ]
    lines.insert(draw(st.integers(0, len(lines))), ["", "", ""])
    order = draw(st.permutations(range(3)))
    lines = [[line[place] for place in order] for line in [[spell(title) for title in TITLES], *lines]]
    above = draw(st.sampled_from([[], [["Run 3, by step count", "", ""], []]]))
    text = io.StringIO()
    writer = csv.writer(
        text,
        delimiter=draw(st.sampled_from(",;\t|")),
        lineterminator=draw(st.sampled_from(["\n", "\r\n", "\r"])),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    )
    writer.writerows(above + lines)
    whole = text.getvalue().rstrip("\r\n") if draw(st.booleans()) else text.getvalue()
    return rows, whole.encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])))


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("resaved") / "episodes.csv"


@given(resaved())
def test_a_report_and_a_resume_read_the_same_numbers(file, case):
    rows, content = case
    file.write_bytes(content)
    expected = np.array(rows, float).T
    np.testing.assert_equal(list(read_columns(file, TITLES[1:], finished=True).values()), expected)
    Table(file, TITLES, 10**8)
    np.testing.assert_equal(np.genfromtxt(file, delimiter=",", skip_header=1, ndmin=2).T, expected)


@given(st.lists(st.sampled_from([*',;\t"\n\0.-% x', "step", "return", "1", "234", "e9"])).map("".join), st.booleans())
def test_any_text_gives_ordered_steps_or_names_the_file(file, text, finished):
    file.write_text(f"step,return\n{text}")
    for read in (lambda: None, lambda: Table(file, ["step", "return"], 100)):
        try:
            read()
            assert (np.diff(read_columns(file, ["return"], finished)["step"]) >= 0).all()
        except InputError as error:
            assert file.name in str(error)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('step,return\n10,"1,234"\n', "line 2: the comma in '1,234' could mark decimals or thousands"),
        ("step,return\n10,-1,5\n", "line 2: there are more cells than columns"),
        ("step;return\n10;0.125\n20;0.5\n30;-1.234.567.891\n", "line 4: '-1.234.567.891' under `return`"),
        ("step;return\n10;0,125\n20;01. Mai\n", "line 3: '01. Mai' under `return` is not a number"),
        ('step,return\n10,"1\n20,2\n', "this is not CSV"),
    ],
)
def test_what_cannot_be_read_for_certain_is_named(file, text, cause):
    file.write_text(text)
    with pytest.raises(InputError, match=cause):
        read_columns(file, ["return"], finished=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("step;return\n2.048;-200\n", [2048, -200]), ("step;return\n10;1,234\n", [10, 1.234])],
)
def test_a_lone_mark_is_read_by_its_column_and_the_separator(file, text, expected):
    file.write_text(text)
    assert [column[0] for column in read_columns(file, ["return"], finished=True).values()] == expected
