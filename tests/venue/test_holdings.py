import pytest

from boros_mcp.protocol.ids import MarketAcc
from boros_mcp.protocol.units import WAD
from boros_mcp.sandbox.default_world import USDT, WETH, Blueprint
from boros_mcp.venue.holdings import HoldingsReader


@pytest.fixture
def reader(sandbox):
    return HoldingsReader(sandbox.chain)


async def test_accounts_opened_since_the_last_read_are_found(sandbox, reader):
    owner = sandbox.owner
    assert len((await reader.read(owner.address)).accounts) == 3

    (new,) = await sandbox.add_markets([Blueprint("OKX", "ETH", WETH, 40, "0.05", 8, True)])
    await owner.deposit(WETH, "1", new)
    await owner.order(new, "short", "2")
    await owner.deposit(USDT, "25", 6)
    held = await reader.read(owner.address)

    assert held.accounts[MarketAcc.of(owner.address, USDT, 6)].cash == 25 * WAD
    ((account, position),) = held.positions()
    assert (account.acc.market_id, position.size) == (new, -2 * WAD)
    assert held.names[new].symbol == sandbox.world.markets[new].symbol
    assert held.token_symbols[USDT] == "USDT0"


async def test_a_pending_withdrawal_has_18_decimals(sandbox, reader):
    await sandbox.owner.send(sandbox.contracts.router("requestVaultWithdrawal", USDT, 5_000_000))

    held = await reader.read(sandbox.owner.address)

    assert held.withdrawals[USDT].amount == 5 * WAD
    assert held.withdrawals[USDT].ready_at > held.head.time


@pytest.mark.parametrize("gas_cap", [700_000, 1_500_000, 3_000_000])
async def test_a_node_that_caps_gas_gives_the_same_answer(sandbox, reader, monkeypatch, gas_cap):
    """The maker has an isolated account with a full ladder in each market."""
    whole = await HoldingsReader(sandbox.chain).read(sandbox.maker.address)
    ask = sandbox.chain.ask

    async def capped(*requests):
        for method, params in requests:
            if method == "eth_call":
                params[0]["gas"] = hex(gas_cap)
        return await ask(*requests)

    monkeypatch.setattr(sandbox.chain, "ask", capped)
    split = await reader.read(sandbox.maker.address)

    def orders(held):
        return {(a.acc, p.size, p.orders) for a, p in held.entered()}

    assert len(orders(whole)) == 10
    assert orders(split) == orders(whole)


async def test_an_answer_that_claims_an_absurd_length_is_malformed(sandbox, client):
    # A list of one call that succeeded, with more bytes than any memory has.
    words = (32, 1, 32, 1, 64, 2**255)
    sandbox.rpc.rewrite("eth_call", lambda _: "0x" + "".join(f"{word:064x}" for word in words))

    error = await client.fail("get_positions", {"userAddress": sandbox.owner.address})

    assert "its answer to a call is malformed" in error["message"]
