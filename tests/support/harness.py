"""The sandbox as a test sees it: its controls, its fault switches and the truth on its chain."""

import gzip
import io
import json
import os
import pickle
from contextlib import asynccontextmanager
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from boros_mcp.agent.key import AgentKey
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.ids import CROSS, MarketAcc, MarketStatus, pack_account, to_hex
from boros_mcp.protocol.network import Network
from boros_mcp.protocol.signing import agent_call_message, next_nonce
from boros_mcp.protocol.state import AccountState, MarketState, OpenOrder, Position
from boros_mcp.protocol.units import DAY, HOUR, amount_text
from boros_mcp.sandbox import listing, opening
from boros_mcp.sandbox.actors import ADMIN, MAKER, OTHER, OWNER
from boros_mcp.sandbox.api.app import Meter
from boros_mcp.sandbox.api.gas import gas_ledger
from boros_mcp.sandbox.api.index.records import Fill, Funding, Logged, PublicTrade
from boros_mcp.sandbox.api.relay import RelayRecords, SignedCall
from boros_mcp.sandbox.default_world import USDT, WETH, Blueprint
from boros_mcp.sandbox.keeper import MOST_HOURS_IN_DETAIL
from boros_mcp.sandbox.runtime import Sandbox
from boros_mcp.sandbox.world import SETTLEMENT_DELAY
from boros_mcp.venue.http import Http
from tests.support.faults.relay import RelayFaults
from tests.support.trader import Trader

# Tests make more requests a minute than a person does. `set_budget` restores Boros's figure.
AMPLE_BUDGET = 1_000_000
_IN_DETAIL = 9 * HOUR


@asynccontextmanager
async def copied_chain(source_url: str, network: Network):
    """A copy of another anvil, on which `deploy_world` or its like has just run."""
    source = Http()
    try:
        state = json.loads(gzip.decompress(await opening.dump_chain(source, source_url)))
    finally:
        await source.close()
    async with opening.run_anvil(state, chain_id=network.chain_id) as (anvil, http, rpc):
        yield opening.Opened(anvil, http, await opening.with_history(rpc, network))


def read_deployment(setting: str) -> tuple[str, Network]:
    """The RPC and the addresses in BOROS_TEST_DEPLOYMENT, which is JSON or the name of a file."""
    setting = setting.strip()
    described = json.loads(setting if setting.startswith("{") else Path(setting).read_text())
    return described["rpc"], Network.model_validate(described["network"])


def open_chain():
    """Our own contracts, or a copy of the deployment that BOROS_TEST_DEPLOYMENT describes."""
    setting = os.environ.get("BOROS_TEST_DEPLOYMENT", "").strip()
    return copied_chain(*read_deployment(setting)) if setting else opening.new_chain()


class _Copy:
    """A deep copy that can be taken out again and again. It shares the rows that never change."""

    def __init__(self, value):
        self._shared, file = {}, io.BytesIO()
        pickler = pickle.Pickler(file)
        pickler.persistent_id = self._share
        pickler.dump(value)
        self._pickled = file.getvalue()

    def _share(self, value):
        if isinstance(value, Logged | PublicTrade | Funding | Fill):
            self._shared[id(value)] = value
            return id(value)
        return None

    def take(self):
        unpickler = pickle.Unpickler(io.BytesIO(self._pickled))
        unpickler.persistent_load = self._shared.get
        return unpickler.load()


class Snapshot(NamedTuple):
    chain: str
    context: _Copy


def exact(raw: int) -> Decimal:
    return Decimal(amount_text(raw))


class Harness:
    def __init__(self, running: Sandbox, http, api, rpc):
        self.running = running
        self.ctx, self.node, self.chain = running.ctx, running.node, running.ctx.chain
        self.network, self.contracts = running.ctx.network, running.ctx.contracts
        self.relay, self.api, self.rpc = RelayFaults(self.ctx, api), api, rpc
        self.move_rate, self.set_funding = running.move_rate, running.set_funding
        self.owner = Trader(self.ctx, OWNER)
        self.maker = Trader(self.ctx, MAKER, isolated=True)
        self.taker = Trader(self.ctx, ADMIN, isolated=True)
        self.other = Trader(self.ctx, OTHER)
        self.root = self.owner.address  # Of the Boros account, which `guarded` makes a Safe.
        self.key = AgentKey(self.owner.address)
        self.agent = self.key.identity.agent
        self.home = Path()
        self.first_block = 0
        self._http = http
        self._other_key = AgentKey(OTHER)
        self._last_nonce = 0

    @property
    def world(self):
        return self.ctx.world

    @property
    def env(self) -> dict[str, str]:
        return self.running.env(self.home) | {"BOROS_NO_BROWSER": "1"}

    # What is true on the chain. Sizes and amounts are Decimals in whole units.

    async def now(self) -> int:
        return await self.node.mine()

    async def market(self, market_id: int, depth: int = 50) -> MarketState:
        return (await self.chain.snapshot([market_id], depth=depth)).markets[market_id]

    async def account(self, token_id: int = WETH, market_id: int = CROSS) -> AccountState:
        return await self.owner.account(token_id, market_id)

    async def cash(self, token_id: int = WETH, market_id: int = CROSS) -> Decimal:
        return exact((await self.account(token_id, market_id)).cash)

    async def position(self, market_id: int) -> Decimal:
        """The owner's signed size, cross and isolated together."""
        return exact(sum(position.size for position in await self._positions(market_id)))

    async def open_orders(self, market_id: int) -> list[OpenOrder]:
        return [order for position in await self._positions(market_id) for order in position.orders]

    async def agent_expiry(self, agent: str | None = None) -> int:
        account = pack_account(self.owner.address)
        return await self.read(self.contracts.router("agentExpiry", account, agent or self.agent))

    async def agent_nonce(self, agent: str | None = None) -> int:
        return await self.read(self.contracts.router("signerNonce", agent or self.agent))

    async def gas_balance(self) -> float:
        return (await gas_ledger(self.ctx)).balances.get(self.owner.address, 0.0)

    async def read(self, call: Call):
        return (await self.chain.read(call))[0]

    async def events(self, name: str) -> list[Event]:
        """The events of that name since the test began."""
        found = await self.chain.events([], [], self.first_block, (await self.chain.head()).number)
        return [event for event in found if event.name == name]

    async def _positions(self, market_id: int) -> list[Position]:
        token_id = self.world.markets[market_id].token_id
        accs = [MarketAcc.of(self.root, token_id, where) for where in (CROSS, market_id)]
        accounts = (await self.chain.snapshot(accs=accs)).accounts
        return [account.position(market_id) for account in accounts.values()]

    # Changing the world.

    async def advance(self, seconds=0, *, hours=0, days=0, every_period=False) -> int:
        total = int(seconds + hours * 3600 + days * DAY)
        if total > MOST_HOURS_IN_DETAIL * HOUR and not (every_period or self.running.automatic):
            # The sandbox pays most of such a time in one settlement anyway. Here it is all but
            # the last of the longest periods, which saves a second.
            async with self.running.lock:
                await self.node.mine(await self.now() + total - _IN_DETAIL)
            total = _IN_DETAIL
        return await self.running.advance(total, every_period=every_period)

    async def settle(self, market_id: int, periods: int = 1) -> int:
        """Advances to just after the market's next settlement, or a later one."""
        now, period = await self.advance(), self.world.markets[market_id].period
        return await self.advance(periods * period - now % period + SETTLEMENT_DELAY)

    async def set_status(self, market_id: int, status: MarketStatus) -> None:
        await self.node.send(ADMIN, self.contracts.market(market_id, "setGlobalStatus", status))

    async def set_gas_balance(self, usd: float) -> None:
        (await gas_ledger(self.ctx)).balances[self.owner.address] = usd

    def set_budget(self, cu_per_minute: int) -> None:
        """A fresh window at the API. Clients made afterwards are told the same figure."""
        self.running.server.meter = Meter(cu_per_minute)

    @property
    def compute_units(self) -> int:
        return self.running.server.meter.total

    async def add_markets(self, blueprints: list[Blueprint], *, quoted: bool = True) -> list[int]:
        async with self.running.lock:
            return await listing.add_markets(self.ctx, blueprints, quoted=quoted)

    async def sign(self, call: Call, key: AgentKey | None = None, nonce=None) -> SignedCall:
        """A call as the relay takes it, signed by the owner's agent unless `key` is given."""
        key = key or self.key
        if nonce is None:
            nonce = self._last_nonce = next_nonce(await self.now(), self._last_nonce)
        account = pack_account(key.identity.owner)
        message = agent_call_message(self.network, account, call.data, nonce)
        return SignedCall(
            agent=key.identity.agent,
            message=message.to_json()["message"],
            signature=to_hex(key.sign_unchecked(message)),
            calldata=to_hex(call.data),
        )

    async def strangers_order(self, market_id: int = 1, side: int = 0, size: int = 10**18):
        """Another user's signed market order, for `relay.merge_next`. Once for each market."""
        token_id, sign = self.world.markets[market_id].token_id, 1 - 2 * side
        await self.other.deposit(token_id, 10_000 if token_id == USDT else 1)
        await self.other.approve_agent(self._other_key.identity.agent, await self.now() + DAY)
        order = (True, market_id, 0, side, 2, size, sign * 32767)
        request = (order, True, 0, False, 0, False, sign * 10**20)
        return await self.sign(self.contracts.router("placeSingleOrder", request), self._other_key)

    # Talking to the local API directly.

    async def request(self, method: str, path: str, **options):
        """The `Reply` (status, headers, json()) to a path such as "/v1/assets"."""
        return await self._http.request(method, self.env["BOROS_API_URL"] + path, **options)

    async def get(self, path: str, **query):
        texts = {k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in query.items()}
        return _json(await self.request("GET", path, params=texts))

    async def post(self, path: str, body):
        return _json(await self.request("POST", path, json=body))

    # Going back.

    async def snapshot(self) -> Snapshot:
        async with self.running.lock:
            chain, ctx = await self.ctx.rpc.call("evm_snapshot"), self.ctx
            return Snapshot(chain, _Copy((ctx.world, ctx._states, ctx._caches)))

    async def revert(self, snapshot: Snapshot) -> None:
        """Undoes the chain and the API's records. A snapshot serves once."""
        async with self.running.lock:
            assert await self.ctx.rpc.call("evm_revert", snapshot.chain)
            self.ctx.world, self.ctx._states, self.ctx._caches = snapshot.context.take()

    async def reorg(self, snapshot: Snapshot) -> None:
        """Replaces the blocks since the snapshot by empty ones. The relay keeps its nonces."""
        head, seen = await self.chain.head(), self.ctx.state(RelayRecords).traces
        await self.revert(snapshot)
        self.ctx.state(RelayRecords).traces = seen
        await self.node.mine(head.time + 1)
        await self.ctx.rpc.call("anvil_mine", head.number - (await self.chain.head()).number + 2, 0)

    def clear_faults(self) -> None:
        self.api.clear()
        self.rpc.clear()
        self.relay.clear()


def _json(reply):
    assert reply.status < 300, reply.body
    return reply.json()
