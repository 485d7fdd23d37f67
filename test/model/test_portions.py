import random

import pytest

from reqmgr.model.portions import sort_in_portions


@pytest.mark.parametrize("count", [0, 10, 60_000])
@pytest.mark.parametrize("arrange", [list.sort, list.reverse, random.Random(1).shuffle])
def test_a_list_of_any_length_and_order_is_sorted(count, arrange):
    numbers = [number // 2 for number in range(count)]
    arranged = numbers.copy()
    arrange(arranged)
    sort_in_portions(arranged)
    assert arranged == numbers
