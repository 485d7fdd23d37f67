import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reqmgr.model.problems import Invalid
from reqmgr.schemas.json_input import parse_json_list

SCALARS = st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.text()
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)


def refused(data):
    with pytest.raises(Invalid) as caught:
        list(parse_json_list(data, largest_item_mb=1))
    return caught.value.problems[0]


@given(st.lists(VALUES), st.sampled_from([None, 2]), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_a_list_gives_its_items_however_it_was_saved(items, indent, encoding):
    text = json.dumps(items, indent=indent, ensure_ascii=False).replace("\n", "\r\n") + "\n"
    assert list(parse_json_list(text.encode(encoding), largest_item_mb=1)) == items


def test_a_list_may_be_much_longer_than_its_largest_item():
    items = [{"number": number, "text": "x" * 900_000} for number in range(9)]
    assert list(parse_json_list(json.dumps(items).encode(), largest_item_mb=1)) == items


@pytest.mark.parametrize("item", ["x" * 1_100_000, "x" * 5_000_000, [[]] * 1_500_000], ids=["just", "text", "lists"])
def test_an_item_past_the_limit_is_named(item):
    problem = refused(json.dumps([1, item]).encode())
    assert (problem.field, problem.code) == ("[1]", "too-large")


@pytest.mark.parametrize("data", [b"[", b"[1,]", b"[1 2]", b"[1] 2", b"[1", b'[{"a": }]', b"[NaN]", b'["\xff"]'])
def test_bad_syntax_is_refused(data):
    assert refused(data).code == "malformed"


def test_an_error_far_into_the_list_has_its_own_line_number():
    assert "line 6," in refused(b"[" + (b'"' + b"x" * 900_000 + b'",\n') * 5 + b"oops]").message
