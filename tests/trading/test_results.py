"""A trade's result as Python sees it."""

from decimal import Decimal

from boros_mcp.tools.orders import ClosePosition, PlaceOrder, close_position, place_order
from tests.support.trading import close, market


async def test_one_leg_is_in_legs_for_python_and_only_at_the_top_in_json(client):
    app = await client.backend.app()

    trade = await place_order(app, PlaceOrder.model_validate(market("0.7")))

    (leg,) = trade.legs
    assert (trade.status, trade.filled_size) == ("succeeded", Decimal("0.7"))
    assert (leg.filled_size, leg.average_apr) == (trade.filled_size, trade.average_apr)
    assert "legs" not in trade.to_json()


async def test_a_preview_and_its_outcome_carry_their_own_warnings(client):
    app = await client.backend.app()
    await client.call("place_order", market("1"))

    for mode in ("simulate", "execute"):
        too_far = close(closeType="limit", limitApr="0.01", size="0.4", mode=mode)
        trade = await close_position(app, ClosePosition.model_validate(too_far))

        assert any("rate is held to" in warning for warning in trade.warnings)
