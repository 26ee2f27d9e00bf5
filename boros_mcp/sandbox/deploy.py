"""Deploys the sandbox's contracts, and lists tokens, markets and AMMs on them."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from eth_abi.grammar import parse
from web3 import Web3
from web3.types import Nonce
from web3.utils import get_create_address

from boros_mcp.protocol.ids import ZERO_ADDRESS, MarketAcc, from_hex
from boros_mcp.protocol.network import Network
from boros_mcp.sandbox.actors import ADMIN, KEEPER, RELAYER, TREASURY, VALIDATOR
from boros_mcp.sandbox.node import CODEC, Contract, Node
from boros_mcp.sandbox.specs import AmmSpec, HubSpec, MarketSpec, TokenSpec
from boros_mcp.venue.rpc import Rpc

BYTECODE_FILE = Path(__file__).parent / "solidity" / "bytecode.json"
_LISTING = (
    "(string,string,(bool,uint16,uint24,uint32,uint8,uint16,uint32),"
    "(uint16,address,address,uint128,uint64,uint64,(uint64,uint64,uint64),uint64,uint64,uint32,"
    "uint16,uint16,int16,int16,int16,int16,uint8,bool),(uint64,uint32,uint32),int16,uint32)"
)


def calldata(signature: str, *arguments: Any) -> bytes:
    """Encodes an operator's call, such as `setGlobalHardOICap(uint128)`, which no ABI lists."""
    return bytes(Web3.keccak(text=signature)[:4]) + _encode(signature, arguments)


def _encode(signature: str, arguments: Sequence[Any]) -> bytes:
    types = signature[signature.index("(") :]
    return CODEC.encode([part.to_type_str() for part in parse(types).components], arguments)


@cache
def _bytecode() -> dict[str, str]:
    return dict(json.loads(BYTECODE_FILE.read_bytes()))


def _created_by(creator: str, nonce: int) -> str:
    return get_create_address(Web3.to_checksum_address(creator), Nonce(nonce)).lower()


class _Admin(Node):
    async def create(self, constructor: str, *arguments: Any) -> str:
        """`constructor` is written like a function: `Explorer(address)`."""
        code = from_hex(_bytecode()[constructor.partition("(")[0]])
        receipt = await self.transact(ADMIN, None, code + _encode(constructor, arguments))
        return str(receipt["contractAddress"])

    async def call(self, target: str, signature: str, *arguments: Any) -> None:
        await self.transact(ADMIN, target, calldata(signature, *arguments))


async def deploy(rpc: Rpc, hub: HubSpec | None = None) -> Network:
    """On a new chain the Router gets the address that it has in the recorded traces."""
    hub, admin = hub or HubSpec(), _Admin(rpc)
    nonce = int(await rpc.call("eth_getTransactionCount", ADMIN, "latest"), 16)
    hub_address, router = _created_by(ADMIN, nonce + 2), _created_by(ADMIN, nonce + 3)
    template = await admin.create("Market(address)", hub_address)
    factory = await admin.create("MarketFactory(address)", template)
    await admin.create(
        "MarketHub(address,address,address,uint256,uint32,int256,int256)",
        *(router, factory, TREASURY, hub.max_entered_markets, hub.global_cooldown),
        *(hub.crit_hr, hub.risky_thres_hr),
    )
    await admin.create(
        "Router(address,uint256,int256)",
        *(hub_address, hub.max_iteration_add_liquidity, hub.eps_add_liquidity),
    )
    explorer = await admin.create("Explorer(address)", hub_address)
    await admin.call(router, "setAllowedRelayer(address,bool)", RELAYER, True)
    await admin.call(router, "setConditionalValidator(address,bool)", VALIDATOR, True)
    return Network(
        chain_id=int(await rpc.call("eth_chainId"), 16),
        router=router,
        market_hub=hub_address,
        explorer=explorer,
        market_factory=factory,
    )


async def add_tokens(rpc: Rpc, network: Network, specs: Sequence[TokenSpec]) -> list[str]:
    admin, addresses = _Admin(rpc), []
    for spec in specs:
        names = (spec.symbol, spec.symbol)
        token = await admin.create("Token(string,string,uint8)", *names, spec.decimals)
        fees = (0, spec.market_entrance_fee, spec.min_cash_cross, spec.min_cash_isolated)
        signature = "listToken(uint16,address,(int256,int256,int256,int256))"
        await admin.call(network.market_hub, signature, spec.token_id, token, fees)
        addresses.append(token)
    return addresses


async def mint(rpc: Rpc, token: str, wallets: Sequence[str], amount: int) -> None:
    """`amount` has the token's own decimals."""
    for wallet in wallets:
        await _Admin(rpc).call(token, "mint(address,uint256)", wallet, amount)


async def add_markets(rpc: Rpc, network: Network, specs: Sequence[MarketSpec]) -> list[str]:
    """Ids must ascend, and an id that is passed over can never be used."""
    admin, factory = _Admin(rpc), network.market_factory
    for spec in specs:
        await admin.call(factory, f"create({_LISTING},address)", _listing(spec), KEEPER)
    return [_created_by(factory, spec.market_id) for spec in specs]


async def seed_amm(rpc: Rpc, network: Network, spec: AmmSpec) -> str:
    """The admin's cross account pays, so it must hold the cash and have entered the market."""
    admin, seed = _Admin(rpc), spec.seed
    market = _created_by(network.market_factory, spec.market_id)
    _, token_id, *_ = await admin.read(ADMIN, Contract("market", market)("descriptor"))
    terms = (
        *(spec.amm_id, spec.is_positive, spec.fee_rate, spec.oracle_implied_rate_window),
        *(spec.total_supply_cap, seed.min_abs_rate, seed.max_abs_rate, seed.cut_off_timestamp),
    )
    amm = await admin.create(
        "Amm(address,(uint24,bool,uint64,uint32,int256,int256,int256,uint32))", market, terms
    )
    await admin.call(
        network.router,
        "seedAmm(address,bytes26,int256,int256,int256,int256)",
        *(amm, MarketAcc.of(ADMIN, token_id), seed.initial_abs_rate, seed.initial_size),
        *(seed.flip_liquidity, seed.initial_cash),
    )
    return amm


def _listing(spec: MarketSpec) -> tuple[Any, ...]:
    config, liquidation = spec.config, spec.config.liq_settings
    return (
        spec.name,
        spec.symbol or spec.name,
        (
            *(spec.is_isolated_only, spec.token_id, spec.market_id, spec.maturity),
            *(spec.tick_step, spec.i_tick_thresh, 0),
        ),
        (
            *(config.max_open_orders, ZERO_ADDRESS, ZERO_ADDRESS, config.hard_oi_cap),
            *(config.taker_fee, config.otc_fee),
            (liquidation.base, liquidation.slope, liquidation.fee_rate),
            *(config.k_im, config.k_mm, config.t_thresh),
            *(config.max_rate_deviation_factor, config.closing_order_bound),
            *(config.lo_upper_const, config.lo_upper_slope),
            *(config.lo_lower_const, config.lo_lower_slope, config.status, True),
        ),
        (spec.settle_fee_rate, spec.update_period, spec.max_update_delay),
        spec.seed_traded_tick,
        spec.mark_window,
    )
