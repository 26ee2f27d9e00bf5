"""Turns Boros's lists into entries, each with its effect on the balance."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from msgspec.structs import replace

from boros_mcp.portfolio.history.cache import Entry, Mark
from boros_mcp.portfolio.history.liquidations import penalties
from boros_mcp.portfolio.history.sync import Stream
from boros_mcp.protocol.abi import TOKEN
from boros_mcp.protocol.events import decode_logs
from boros_mcp.protocol.ids import AMM_ACCOUNT, MarketAcc, Side, to_hex
from boros_mcp.protocol.rpc_results import Receipt
from boros_mcp.protocol.units import Cash, to_wad
from boros_mcp.venue.api.indexer import Fill, GasEntry, Transfer, fills
from boros_mcp.venue.api.payments import Settlement
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.venue import Venue

DOLLARS = 0
PENALTY = "liquidation_penalty"
_RECEIPTS_AT_ONCE = 50
_SECONDS_UNTIL_MINED = 3600


def fills_stream(venue: Venue, acc: MarketAcc, market_id: int, maturity: int) -> Stream:
    async def of_fills(rows: Sequence[Fill]) -> list[Entry]:
        # What passes through sub-account 255 is handed over without a fee, and never by force.
        forced = {} if acc.account_id == AMM_ACCOUNT else await penalties(venue, rows)
        return [entry for row in rows for entry in _with_penalty(of_fill(row), forced.get(row.id))]

    return Stream(
        f"fills {to_hex(acc)} {market_id} {maturity}",
        fills(acc, market_id),
        lambda row: Mark(row.timestamp, row.id),
        of_fills,
        ends_at=maturity,
    )


def _with_penalty(trade: Entry, penalty: Cash | None) -> list[Entry]:
    """Newest first. The trade's amount is already net of it, so its own row has only a fee."""
    if penalty is None:
        return [trade]
    paid = replace(trade, kind=PENALTY, amount=Cash(0), fee=penalty, size=None, rate=None)
    return [replace(paid, id=f"{trade.id}-penalty"), replace(trade, status="liquidation")]


def of_fill(fill: Fill) -> Entry:
    acc, size = fill.market_acc, fill.trade_size * fill.side.sign
    return Entry(
        fill.timestamp,
        "trade",
        acc.token_id,
        fill.pnl,
        fill.fee,
        fill.market_id,
        acc.is_cross,
        size,
        fill.trade_rate,
        tx_hash=fill.tx_hash,
        id=fill.id,
    )


def of_settlement(row: Settlement) -> Entry:
    token_id, is_cross, sign = _held_in(row.market_acc, row.side)
    return Entry(
        row.timestamp,
        "settlement",
        token_id,
        row.settlement,
        row.fee,
        row.market_id,
        is_cross,
        abs(row.position_size) * sign,
        row.settlement_rate,
        None,
        None,
        row.id,
        row.yield_received if sign > 0 else Cash(-row.yield_paid),
    )


@lru_cache(maxsize=256)
def _held_in(acc: MarketAcc, side: Side) -> tuple[int, bool, int]:
    """Thousands of settlements share these."""
    return acc.token_id, acc.is_cross, side.sign


def of_transfer(transfer: Transfer, account_id: int) -> Iterator[Entry]:
    """Only money that has entered or left the sub-account has an amount."""
    source, target, kind = transfer.source, transfer.target, transfer.kind
    entry = Entry(
        transfer.block_timestamp,
        kind,
        transfer.token_id,
        Cash(0),
        market_id=source.market_id or target.market_id,
        size=transfer.amount,
        status=transfer.status,
        id=transfer.transfer_log_id,
    )
    done = transfer.status == "success"
    if source.token_id and source.amount and target.token_id and target.amount:
        legs = (source.token_id, -source.amount), (target.token_id, target.amount)
        for token_id, amount in legs:
            yield replace(
                entry,
                kind="collateral_swap",
                token_id=token_id,
                amount=Cash(amount * done),
                size=abs(amount),
                id=f"{entry.id}-{token_id}",
            )
        return
    from_pool = -1 if account_id == AMM_ACCOUNT else 1
    signs = {"deposit": 1, "withdraw": -1, "vault_withdraw": from_pool, "vault_deposit": -from_pool}
    yield replace(entry, amount=Cash(transfer.amount * signs.get(kind, 0) * done))


async def of_gas(chain: Chain, account: bytes, rows: Sequence[GasEntry], now: int) -> list[Entry]:
    """Boros lists a top-up in dollars only. Its receipt shows whose margin paid, and how much."""
    top_ups = [row.tx_hash for row in rows if row.top_up_amount]
    hashes = [each for each in dict.fromkeys(top_ups) if re.fullmatch("0x[0-9a-fA-F]{64}", each)]
    receipts: dict[str, Receipt | None] = {}
    for start in range(0, len(hashes), _RECEIPTS_AT_ONCE):
        chunk = hashes[start : start + _RECEIPTS_AT_ONCE]
        _, found = await chain.ask(*(("eth_getTransactionReceipt", [each]) for each in chunk))
        receipts |= zip(chunk, found, strict=True)
    entries = []
    for row in rows:
        time, receipt = row.block_timestamp, receipts.get(row.tx_hash)
        if not row.top_up_amount:
            fee = Cash(to_wad(row.gas_fee))
            entries.append(Entry(time, "gas_fee", DOLLARS, Cash(-fee), fee, tx_hash=row.tx_hash))
            continue
        awaited = row.tx_hash in receipts and not receipt and now - time < _SECONDS_UNTIL_MINED
        credit = Entry(time, "gas_credit", DOLLARS, Cash(to_wad(row.top_up_amount)))
        entries.append(replace(credit, status="pending" if awaited else None, tx_hash=row.tx_hash))
        entries += [
            Entry(
                time,
                "gas_top_up",
                payer.token_id,
                Cash(-amount),
                is_cross=payer.is_cross,
                tx_hash=row.tx_hash,
                id=f"{row.tx_hash}-{log_index}",
            )
            for payer, amount, log_index in _paid_from_margin(receipt, chain.network.market_hub)
            if payer[:21] == account
        ]
    return entries


def _paid_from_margin(receipt: Receipt | None, hub: str) -> Iterator[tuple[MarketAcc, int, int]]:
    """A payment from the wallet has the same event, but its tokens reach the hub just before."""
    transfer, from_wallet = to_hex(TOKEN["Transfer"].topic), False
    for log in receipt.logs if receipt else ():
        if log.topics[:1] == [transfer] and log.topics[-1].endswith(hub[2:]):
            from_wallet = True
        for event in decode_logs([log]):
            if event.emitter == hub:
                if event.name == "PayTreasury" and not from_wallet:
                    yield MarketAcc(event.args["user"]), event.args["amount"], event.log_index
                from_wallet = False
