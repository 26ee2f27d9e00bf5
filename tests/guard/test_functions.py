"""Every function of the Router, the Safe and the guard, called by the key and by a stranger."""

import json

import pytest
from eth_account.messages import encode_typed_data
from eth_hash.auto import keccak

from boros_mcp.protocol.abi import GUARD, MARKET_HUB, ROUTER, Call, Entry
from boros_mcp.protocol.ids import pack_account, to_hex
from boros_mcp.protocol.safe import Transaction, execution, senders_signature
from boros_mcp.protocol.signing import agent_call_message, approve_agent_message
from boros_mcp.protocol.units import WAD
from boros_mcp.sandbox.actors import ADMIN, OTHER, OTHER_AGENT, RELAYER, VALIDATOR, signer
from boros_mcp.sandbox.default_world import WETH
from boros_mcp.sandbox.deploy import calldata
from boros_mcp.sandbox.node import Contract, succeeded
from boros_mcp.sandbox.npm import npm_package
from boros_mcp.sandbox.safe import SAFE_PACKAGE
from tests.guard.scene import BOOK, KEY, LONG, NEVER, refused

pytestmark = pytest.mark.newcomer
ALLOWED = ("placeSingleOrder", "bulkOrders", "bulkCancels", "enterExitMarkets")
# Where a Safe keeps its singleton, threshold, nonce, transaction guard and fallback handler.
SLOTS = ["0x0", "0x4", "0x5"]
SLOTS += [
    to_hex(keccak(x)) for x in (b"guard_manager.guard.address", b"fallback_manager.handler.address")
]


def functions(abi):
    return [entry for entry in abi.entries if entry.kind == "function"]


def safes_functions():
    """From Safe's own package, with those of the handler that answers all other selectors."""
    for name in ("SafeL2", "CompatibilityFallbackHandler"):
        (artifact,) = (npm_package(SAFE_PACKAGE) / "build/artifacts").rglob(f"{name}.json")
        rows = json.loads(artifact.read_bytes())["abi"]
        yield from (Entry(row) for row in rows if row["type"] == "function")


def plausible(parameter, scene, sender, payload):
    """Names the Safe wherever an account is meant, and the sender wherever one gains."""
    kind, name = parameter["type"], parameter["name"]
    if kind.endswith("[]"):
        return [plausible({**parameter, "type": kind[:-2]}, scene, sender, payload)]
    if kind == "tuple":
        return [plausible(member, scene, sender, payload) for member in parameter["components"]]
    named = {
        "root": scene.safe.address,
        "to": payload.target,
        "target": payload.target,
        "signatures": senders_signature(sender),
        "tokenId": WETH,
        "expiry": NEVER,
    }
    named |= dict.fromkeys(("accountId", "operation", "value", "gasPrice"), 0)
    by_kind = {
        "address": sender,
        "bool": True,
        "bytes": payload.data,
        "bytes21": pack_account(scene.safe.address),
        "bytes26": scene.acc(),
    }
    if name in named or kind in by_kind:
        return named[name] if name in named else by_kind[kind]
    return bytes(int(kind[5:])) if kind.startswith("bytes") else 1


def calls_of(target, entries, scene, sender):
    payload = scene.router("approveAgent", (scene.safe.address, 0, sender, NEVER))
    for entry in entries:
        arguments = [plausible(parameter, scene, sender, payload) for parameter in entry.inputs]
        yield Call(target, entry, entry.encode(*arguments))


async def holdings(scene):
    """All that the Safe has, and everyone who has power over it."""
    sandbox, safe = scene.sandbox, scene.safe
    account, status = await scene.account(), await scene.status()
    reads = [
        Contract("token", sandbox.world.tokens[WETH].address)("balanceOf", safe.address),
        sandbox.contracts.hub("getUserWithdrawalStatus", safe.address, WETH),
        scene.router("accountManager", pack_account(safe.address)),
        *(sandbox.contracts.agent_expiry(safe.address, each) for each in (KEY, OTHER)),
    ]
    return [
        (account.cash, [(each.size, each.orders) for each in account.positions.values()]),
        (status.key, status.expiry, [each.limit for each in status.markets.values()]),
        await sandbox.chain.read(*reads),
        await safe.read("getOwners"),
        await safe.read("getModulesPaginated", "0x" + "1".zfill(40), 10),
        [await sandbox.ctx.rpc.call("eth_getStorageAt", safe.address, x, "latest") for x in SLOTS],
        await sandbox.ctx.rpc.call("eth_getBalance", safe.address, "latest"),
    ]


@pytest.fixture
async def stocked(scene):
    """With an order, and with tokens and ether in the Safe that the Router may take."""
    token = Contract("token", scene.sandbox.world.tokens[WETH].address)
    await scene.sandbox.owner.send(token("transfer", scene.safe.address, WAD))
    await scene.safe.execute(token("approve", scene.sandbox.network.router, WAD))
    await scene.sandbox.ctx.rpc.call("anvil_setBalance", scene.safe.address, hex(WAD))
    await scene.run(scene.order(LONG, 1, 700))
    return scene


async def test_no_function_gives_the_key_or_a_stranger_any_other_power(stocked):
    scene, network = stocked, stocked.sandbox.network
    before = await holdings(scene)
    surfaces = {
        network.router: functions(ROUTER),
        network.market_hub: functions(MARKET_HUB),
        scene.safe.address: list(safes_functions()),
        scene.guard.address: functions(GUARD),
    }

    for sender in (KEY, OTHER):
        for target, entries in surfaces.items():
            for call in calls_of(target, entries, scene, sender):
                await scene.node.submit(sender, call)
                if sender == KEY and call.data[:4] not in [ROUTER[n].selector for n in ALLOWED]:
                    with refused("GuardCallNotAllowed"):
                        await scene.run(call)
    for call in (scene.cancel(), scene.order(LONG, 1, 700)):
        nested = scene.router("tryAggregate", True, [call.data])
        simulated = [(pack_account(scene.safe.address), call.target, call.data)]
        as_owner = execution(scene.safe.address, Transaction.of(call), senders_signature(KEY))
        assert not succeeded(await scene.node.submit(KEY, scene.execution(nested)))
        assert not succeeded(await scene.node.submit(KEY, as_owner))
        assert not succeeded(await scene.node.submit(OTHER, scene.execution(call)))
        await scene.node.send(OTHER, scene.router("batchSimulate", simulated))

    print(f"{sum(map(len, surfaces.values()))} functions")
    assert await holdings(scene) == before
    # The comparison does see a change.
    await scene.safe.execute(Transaction(OTHER))
    assert await holdings(scene) != before


async def test_the_relay_takes_no_signature_of_the_key(stocked):
    scene, network, safe = stocked, stocked.sandbox.network, stocked.safe.address
    drain = scene.router("payTreasury", (True, BOOK, 9 * WAD)).data
    call = agent_call_message(network, pack_account(safe), drain, 1)
    approval = approve_agent_message(network, safe, KEY, NEVER, 1)

    def signed(message):
        return signer(KEY).unsafe_sign_hash(message.digest).signature

    with refused("AuthAgentExpired"):
        await scene.node.send(
            RELAYER, scene.router("agentExecute", KEY, call.values, signed(call), drain)
        )
    with refused("AuthInvalidMessage"):
        await scene.node.send(
            RELAYER, scene.router("approveAgent", approval.values, signed(approval))
        )


def _typed(network, **structs):
    """Signs the first of the structs, which are given as their fields' types and names."""
    types = {
        name: [dict(zip(("type", "name"), field.split(), strict=True)) for field in text.split(",")]
        for name, text in structs.items()
    }
    domain = {
        "name": "Pendle Boros Router",
        "version": "1.0",
        "chainId": network.chain_id,
        "verifyingContract": network.router,
    }

    def sign(actor, *values):
        names = [field["name"] for field in next(iter(types.values()))]
        message = encode_typed_data(domain, types, dict(zip(names, values, strict=True)))
        return signer(actor).sign_message(message)

    return sign


@pytest.mark.opt_in("BOROS_TEST_DEPLOYMENT")  # Our own contracts have no OTC trades.
async def test_the_key_cannot_sign_an_otc_trade_that_an_agent_could(scene):
    sandbox, network, safe = scene.sandbox, scene.sandbox.network, scene.safe.address
    await scene.node.transact(
        ADMIN, network.router, calldata("setOTCTradeValidator(address)", VALIDATOR)
    )
    await sandbox.other.deposit(WETH, 100)
    await sandbox.other.approve_agent(OTHER_AGENT, NEVER)
    accept = _typed(
        network,
        AcceptOTCFullMessage="OTCTradeReq trade,uint8 accountId,bool cross,uint64 expiry",
        OTCTradeReq="uint24 marketId,int128 signedSize,int128 rate,address maker,address taker,"
        "uint256 salt",
    )
    validate = _typed(
        network, ExecuteOTCTradeMessage="bytes32 makerMsgHash,bytes32 takerMsgHash,uint64 expiry"
    )
    trade = {"marketId": BOOK, "signedSize": 200 * WAD, "rate": WAD // 5}
    trade |= {"maker": safe, "taker": OTHER, "salt": 1}
    ours, theirs = (accept(agent, trade, 0, True, NEVER) for agent in (KEY, OTHER_AGENT))
    passed = validate(VALIDATOR, ours.message_hash, theirs.message_hash, NEVER)
    sides = (0, True, NEVER, KEY, ours.signature), (0, True, NEVER, OTHER_AGENT, theirs.signature)
    otc = scene.router("executeOTCTrade", (trade, *sides, NEVER, passed.signature))

    with refused("OTCInvalidAgent"):
        await scene.node.send(RELAYER, otc)

    await scene.safe.execute(scene.router("approveAgent", (safe, 0, KEY, NEVER)))
    await scene.node.send(RELAYER, otc)
    assert (await scene.account()).equity < 5 * WAD
