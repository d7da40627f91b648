from hypothesis import given
from hypothesis import strategies as st

from tests.cli.samples import draw
from trainingclusters.cli.documents import Document
from trainingclusters.cli.output.tables import COLUMN_GAP, MIN_WRAPPED_WIDTH, table

CELL = st.lists(st.text("abc-.0", min_size=1, max_size=30), min_size=1, max_size=5).map(" ".join)


@given(st.lists(st.tuples(CELL, CELL, CELL), min_size=1, max_size=3), st.integers(20, 120))
def test_no_word_is_broken_and_a_table_fits_if_its_words_do(rows, width):
    shown = draw(Document(kind="Test"), lambda *_: [table("ABC", rows, width=width)], columns=width)
    assert sorted(shown.split()) == sorted([*"ABC", *" ".join(map(" ".join, rows)).split()])
    longest = (max(map(len, " ".join(column).split())) for column in zip(*rows, strict=True))
    if sum(max(each, MIN_WRAPPED_WIDTH) for each in longest) + 2 * COLUMN_GAP <= width:
        assert max(map(len, shown.splitlines())) <= width
