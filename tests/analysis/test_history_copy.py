"""The local copy of history against a plain list, with pages that overlap and come in any order."""

import random
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boros_mcp.portfolio.history.cache import Entry, HistoryCache, Progress
from boros_mcp.portfolio.history.pnl import add_up

ROWS = 700
TIMES = st.integers(0, ROWS)


@pytest.fixture(scope="module")
def short_runs():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("boros_mcp.portfolio.history.cache._RUN_LENGTH", 200)
        yield


def history(seed, rows_a_second):
    pick = random.Random(seed)
    return [
        Entry(
            number // rows_a_second,
            pick.choice(("trade", "settlement")),
            pick.randint(1, 2),
            pick.randint(-(2**130), 2**130),
            pick.randint(0, 2**70),
            pick.randint(1, 3),
            pick.random() < 0.5,
            pick.choice((None, pick.randint(-(2**90), 2**90))),
            pick.uniform(-1, 1) * 10 ** pick.randint(-20, 2),
            id=f"row {number}",
        )
        for number in range(ROWS)
    ]


@pytest.mark.usefixtures("short_runs")
@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    seed=st.integers(),
    rows_a_second=st.sampled_from((1, 7, 450)),
    pages=st.lists(st.tuples(TIMES, st.integers(1, 450)), min_size=1, max_size=6),
    since=TIMES,
    span=TIMES,
)
def test_each_row_is_kept_once_exactly_and_in_order(seed, rows_a_second, pages, since, span):
    rows, since = history(seed, rows_a_second), since // rows_a_second
    given_rows = {row for start, length in pages for row in rows[start : start + length]}

    with tempfile.TemporaryDirectory() as folder, closing(HistoryCache(Path(folder))) as copy:
        copy.extend("another", Progress(), Progress(), rows[::-1])
        for start, length in pages:
            copy.extend("own", Progress(), Progress(), rows[start : start + length][::-1])
        kept = list(copy.entries("own", since, since + span))
        totals = add_up(copy.sums("own", since), since)

    assert Counter(kept) == Counter(row for row in given_rows if since <= row.time < since + span)
    assert [row.time for row in kept] == sorted(row.time for row in kept)
    assert totals == add_up(((row, 1) for row in given_rows), since)


def test_like_charges_without_an_id_all_count(tmp_path):
    charge = Entry(5, "gas_fee", 0, -1, 1, tx_hash="0xab")

    with closing(HistoryCache(tmp_path)) as copy:
        copy.extend("gas", Progress(), Progress(), [charge, charge])
        copy.extend("gas", Progress(), Progress(), [charge])

        assert list(copy.entries("gas")) == [charge] * 3


def test_rows_of_one_second_keep_their_order_across_pages(tmp_path):
    rows = history(seed=1, rows_a_second=7)

    with closing(HistoryCache(tmp_path)) as copy:
        for start in reversed(range(0, ROWS, 100)):
            copy.extend("own", Progress(), Progress(), rows[start : start + 100][::-1])

        assert list(copy.entries("own")) == rows
