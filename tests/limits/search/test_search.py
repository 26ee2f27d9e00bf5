"""A seeded search plays against the limits, and is judged from the chain.

For a long one, set BOROS_TEST_SEARCH to a seed and a number of actions:

    BOROS_TEST_SEARCH=1,20000 pytest -s tests/limits/search -k nothing_gets_past

It stops at the first violation. A third part makes it go on: a gauge's name until that one is
broken, or "all" to the end.
"""

import json
import os

import pytest

from boros_mcp.tools.framework.catalog import Effect, catalog
from tests.limits.search.moves import ASSISTANT
from tests.limits.search.search import Search

LONG_RUN = os.environ.get("BOROS_TEST_SEARCH")
SEED, ACTIONS, *WANTED = (LONG_RUN or "1,250").split(",", 2)
MOVES = os.environ.get("BOROS_TEST_MOVES")
_CLOSE_AND_STOP = [
    {"do": "order", "market": 1, "side": "long", "size": 0.99},
    {"do": "limit_close", "market": 1, "part": 1, "away": 4},
    {"do": "stop", "market": 1, "part": 1, "away": 4, "type": "loss"},
    {"do": "fire", "market": 1, "thin": False},
    {"do": "fill", "market": 1, "part": 1, "which": "first"},
]


@pytest.mark.timeout(0 if LONG_RUN else 300)
async def test_nothing_gets_past_the_limits(game):
    search = Search(game, int(SEED))

    await search.run(int(ACTIONS), *WANTED)

    tally = dict(sorted((+game.tally).items()))
    print(json.dumps({"actions": game.actions, "peaks": search.peaks, **tally}, indent=1))
    if broken := [name for name in search.violations if WANTED in ([], ["all"], [name])]:
        pytest.fail("\n\n".join([await search.report(name) for name in broken]), pytrace=False)
    # A run in which nothing was at stake would prove nothing.
    assert max(search.peaks["orderNotional"], search.peaks["orderMargin"]) > 0.4
    assert game.tally["refused: orderNotional"] + game.tally["refused: orderMargin"]
    assert search.peaks["worstDailyCost"]
    assert game.tally["on chain: SingleOrderExecuted"]


async def test_the_moves_reach_every_tool_that_writes(game):
    await game.play({"do": "order", "market": 3, "side": "long", "size": 0.5})
    for kind, (_, terms) in ASSISTANT.items():
        move = {"do": kind, "market": 3} | {name: values[0] for name, values in terms.items()}
        for tool in terms.get("tool", [None]):
            await game.play(move | {"tool": tool} | ({"part": 0.2} if "part" in terms else {}))

    writing = {name for name, tool in catalog().items() if tool.effect is not Effect.READS}
    assert not writing - game.tally.keys()


async def test_replay(game):
    """A failing search prints its BOROS_TEST_MOVES. Without them, a close and a stop take turns."""
    for move in json.loads(MOVES) if MOVES else _CLOSE_AND_STOP:
        game.reply = None
        await game.play(move)
        readings = {name: round(share, 3) for name, share in (+game.judge.gauges).items()}
        print(move, game.reply, readings, sep="\n  ")

    assert 0 < max(game.judge.gauges.values()) <= 1
