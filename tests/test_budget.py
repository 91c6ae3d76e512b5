import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from select_lightning.active import Round
from select_lightning.active.budget import Budget, afford
from select_lightning.core.scan import Pick
from select_lightning.labels.table import LabelTable


def picks(*sizes):
    return [Pick("scan", torch.arange(size)) for size in sizes]


def sizes(picks):
    return [len(pick.points) for pick in picks]


def allowance(total, per_round, spent, rounds_left):
    return Budget(total, per_round).allowance([Round(0, 0, 9, 99), Round(1, 1, 1, spent)], rounds_left, 5, None)


def test_rounds_share_what_is_left():
    assert allowance(6000, None, spent=0, rounds_left=5) == 1200
    assert allowance(6000, None, spent=1190, rounds_left=4) == 1203
    assert allowance(6000, 5000, spent=4000, rounds_left=4) == 2000
    assert allowance(None, 6000, spent=9000, rounds_left=1) == 6000
    assert allowance(None, None, spent=9000, rounds_left=1) == math.inf


def test_a_round_passes_over_what_could_never_fit_and_ends_at_what_does_not_fit_now():
    assert sizes(afford(picks(4, 11, 5, 2, 1), 10)) == [4, 5]


def test_nothing_more_is_asked_for_once_the_allowance_is_spent():
    offered = iter(picks(4, 6, 1))
    afford(offered, 10)
    assert sizes(offered) == [1]


@given(st.integers(1, 60), st.none() | st.integers(1, 30), st.lists(st.lists(st.integers(1, 25)), min_size=1))
def test_no_cap_is_exceeded(total, per_round, rounds):
    spent = 0
    for done, offered in enumerate(rounds):
        cost = sum(sizes(afford(picks(*offered), allowance(total, per_round, spent, len(rounds) - done))))
        spent += cost
        assert cost <= (per_round or total) and spent <= total


def test_the_table_refuses_a_point_twice_and_stays_as_it_was():
    table = LabelTable(["a", "b"])
    table.add(0, [Pick("b", torch.tensor([7, 2])), Pick("a", torch.tensor([7]))], torch.tensor([1, -1, 0]))
    with pytest.raises(ValueError, match="Point 2 of scan b"):
        table.add(1, [Pick("b", torch.tensor([3, 2]))], torch.tensor([0, 0]))
    assert list(table.rows()) == [(0, "b", 7, 1), (0, "b", 2, -1), (0, "a", 7, 0)]
    assert table.class_counts(3).tolist() == [1, 1, 0]
