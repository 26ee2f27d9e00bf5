"""What others did between a preview and its call, which the call's own receipt does not show."""

from collections import Counter

from boros_mcp.execution.legs import Leg
from boros_mcp.execution.records import Action
from boros_mcp.execution.snapshot import order_key
from boros_mcp.protocol.abi import MARKET
from boros_mcp.protocol.ids import to_hex
from boros_mcp.protocol.units import Size
from boros_mcp.venue.chain import Chain, account_states, succeeded
from boros_mcp.venue.rpc import RpcRefused


async def finalize(chain: Chain, action: Action) -> None:
    """For an action none of whose calls can land any more."""
    await _note_fills_before_cancels(chain, action)
    if not action.after:
        for leg in action.legs:
            if leg.closing and (proof := action.calls[leg.call].proof):
                leg.position_after = await _position(chain, action, leg, proof.block)
    action.stage = "final"


async def _position(chain: Chain, action: Action, leg: Leg, block: int) -> Size:
    acc = leg.acc(action.request.owner)
    read = [chain.contracts.explorer("getUserInfo", acc)]
    try:
        _, (infos,) = await chain.simulate([read], block)
    except RpcRefused:  # Most nodes keep the state of recent blocks only.
        head, (infos,) = await chain.simulate([read])
        if head.number < block:
            raise
    return account_states([acc], succeeded(infos))[acc].position(leg.market_id).size


async def _note_fills_before_cancels(chain: Chain, action: Action) -> None:
    """A cancel's event has no sizes, and only what never filled goes back to the budgets."""
    blocks = [call.proof.block for call in action.calls if call.proof and call.cancelled]
    if not blocks:
        return
    markets = {chain.contracts.market_address(each): each for each in action.markets}
    topics = [to_hex(MARKET["LimitOrderPartiallyFilled"].topic)]
    fills = Counter[str]()
    for event in await chain.events([*markets], topics, action.signed_at_block + 1, max(blocks)):
        fills[order_key(markets[event.emitter], event.args["orderId"])] += event.args["filledSize"]
    action.late_fills = {key: size for key, size in fills.items() if key in action.cancels}
