"""The AMMs as the API describes them."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import AliasPath, Field

from boros_mcp.protocol.ids import pack_account, to_hex
from boros_mcp.venue.api.client import Api
from boros_mcp.venue.api.records import (
    Number,
    Page,
    Raw,
    RawCash,
    RawRate,
    RawSize,
    Record,
    Time,
    parsed,
)


class Curve(Record):
    total_float_amount: RawSize
    norm_fixed_amount: Raw
    latest_f_time: Time
    maturity: Time
    seed_time: Time
    min_abs_rate: RawRate
    max_abs_rate: RawRate
    cut_off_timestamp: Time
    is_cut_off_reached: bool
    disabled: bool
    disabled_at: Time | None = None
    disabled_reason: str | None = None


class AmmState(Record):
    market_id: int
    amm_id: int
    is_positive: bool
    fee_rate: RawRate
    implied_rate: Number
    total_lp: Raw
    total_value: RawCash
    total_supply_cap: Raw
    lp_apy: Number
    lp_price: Number
    curve: Curve = Field(validation_alias=AliasPath("state"))
    state: Mapping[str, Any]  # Boros's own section, untouched.


async def amm_states(api: Api, market_ids: Sequence[int]) -> dict[int, AmmState]:
    """By market, for up to 100 of them. One without an AMM is left out."""
    if not market_ids:
        return {}
    answer = await api.get("amm/states", {"marketIds": market_ids}, cost=min(2, len(market_ids)))
    return {state.market_id: state for state in parsed(Page[AmmState], answer).results}


class _Deposit(Record):
    market_id: int
    average_lp_price: Number


async def average_lp_prices(api: Api, root: str, account_id: int) -> dict[int, float]:
    """What an account paid for an LP token, by market."""
    query = {"account": to_hex(pack_account(root, account_id))}
    deposits = parsed(Page[_Deposit], await api.get("accounts/amm-states", query)).results
    return {deposit.market_id: deposit.average_lp_price for deposit in deposits}
