"""The same calls through the guard and through the relay. Run with -s for the figures."""

from boros_mcp.protocol.ids import pack_account
from boros_mcp.protocol.signing import agent_call_message
from boros_mcp.sandbox.actors import OWNER, RELAYER
from tests.guard.scene import BOOK, FOK, LONG, POOLED, SHORT


async def test_an_order_costs_at_most_a_fifth_more_gas_than_a_relayed_one(sandbox, scene):
    account, nonces = pack_account(OWNER), iter(range(1, 100))

    async def relayed(call):
        message = agent_call_message(sandbox.network, account, call.data, next(nonces))
        signature = sandbox.key.sign_unchecked(message)
        signed = scene.router("agentExecute", sandbox.agent, message.values, signature, call.data)
        return await scene.node.send(RELAYER, scene.router("tryAggregate", True, [signed.data]))

    calls = {
        "resting order": scene.order(LONG, 1, 700),
        "cancel all": scene.cancel(),
        "fill at one level": scene.order(LONG, 2, 775, FOK),
        "close": scene.order(SHORT, 1, 765, FOK),
        "fill from the AMM": scene.order(LONG, 1, 1095, FOK, POOLED, amm=30),
        "ladder of ten": scene.bulks((BOOK, SHORT, [(1, 800 + rung) for rung in range(10)])),
    }
    await relayed(scene.enter(BOOK, POOLED))
    await scene.offer(LONG, 100, 775)
    await scene.offer(SHORT, 100, 765)
    gas = {}
    # The last turn counts: by then no storage is written for the first time.
    for send in (relayed, scene.run) * 2:
        for name, call in calls.items():
            gas[name, send] = int((await send(call))["gasUsed"], 16)
        await send(scene.cancel())

    ratios = {name: gas[name, scene.run] / gas[name, relayed] for name in calls}
    for name, ratio in ratios.items():
        print(f"{name}: {gas[name, scene.run]} against {gas[name, relayed]}, {ratio:.2f}")
    assert max(ratios.values()) <= 1.2
