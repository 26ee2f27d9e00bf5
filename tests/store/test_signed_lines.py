"""Signed lines state one set of limits, and no other."""

from hypothesis import given, settings
from hypothesis import strategies as st

from boros_mcp.risk.limits import LIMITS, Limits
from boros_mcp.store.migrations.limits_v2 import add_lines

_figure = st.integers(1, 10**40)
_symbol = st.text() | st.sampled_from(["a: 5", "X (token 7) counts as $1", "a\n: $3"])
_prices = st.dictionaries(
    st.integers(0, 999), st.fixed_dictionaries({"symbol": _symbol, "usd": _figure}), max_size=3
)
_markets = st.none() | st.sets(st.integers(1, 999), max_size=3).map(sorted)
limits = st.fixed_dictionaries(
    dict.fromkeys(LIMITS, _figure) | {"prices": _prices, "markets": _markets}
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(limits.map(Limits.model_validate), st.sampled_from(list(LIMITS)))
def test_lines_state_their_own_figures_alone(signed, name):
    assert signed.are_stated_by(signed.lines())
    assert not signed.changed({name: signed.figures[name] + 1}).are_stated_by(signed.lines())
    assert not signed.in_markets((*(signed.markets or ()), 1000)).are_stated_by(signed.lines())


def test_the_limits_of_version_1_keep_their_places():
    changed = {name: 1000 + place for place, name in enumerate(list(LIMITS)[:14])}
    signed = Limits.model_validate(changed | {"prices": {}})

    assert signed.are_stated_by(add_lines({"limits": signed.model_dump()})["lines"])
