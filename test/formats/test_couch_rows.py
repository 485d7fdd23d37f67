from hypothesis import given
from hypothesis import strategies as st

from reqmgr.formats.couch_rows import Row, Selection, selected


@given(st.lists(st.integers(0, 5)), st.booleans(), st.integers(0, 6), st.none() | st.integers(0, 6))
def test_a_page_is_a_slice_of_all_the_rows_in_order(keys, descending, skip, limit):
    rows = [Row(f"r{number:04}", key, {}) for number, key in enumerate(keys)]
    in_order = sorted(rows, key=lambda row: (row.key, row.id), reverse=descending)
    selection = Selection(descending=descending, skip=skip, limit=limit)
    assert selected(iter(rows), selection) == (in_order[skip:][:limit], len(rows))
