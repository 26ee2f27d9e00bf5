"""plan_hedge: the Boros position that fixes a perp's funding."""

import asyncio
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence

from pydantic import Field

from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.text import clean, plain_symbol
from boros_mcp.protocol.units import DAY, amount_text, percent_text, time_text, usd_text
from boros_mcp.strategies import covers, perp_csv
from boros_mcp.strategies import hedge as hedging
from boros_mcp.strategies.coins import Contract, Leg, feed, legs
from boros_mcp.strategies.covers import Comparison, Cover, Need
from boros_mcp.strategies.hedge import Hedge, Perp
from boros_mcp.strategies.markets import Market, read_markets
from boros_mcp.strategies.quotes import Quote
from boros_mcp.strategies.references import MeanFunding, mean_funding
from boros_mcp.tools.framework.definition import Data, tool
from boros_mcp.tools.framework.params import MarketId, Params, SideParam, SizeParam, one_of
from boros_mcp.tools.jobs import answers, cash_and_carry, choice, plans
from boros_mcp.tools.jobs.answers import amount, apr, dollars
from boros_mcp.tools.jobs.bounded import Share
from boros_mcp.tools.jobs.cash_and_carry import CashAndCarry
from boros_mcp.tools.jobs.horizon import Horizon, Month
from boros_mcp.venue.api.directory import Listing
from boros_mcp.venue.api.kinds import Spread
from boros_mcp.venue.api.refusals import MIN_ORDER_USD
from boros_mcp.wiring import App

_MOST_MARKETS = 10
_MOST_UNHEDGED = 20
_PAIR_HINT = "A spread covers opposite perps on its two venues. Give both, as csv."
_NO_MARKET = "Boros has no market for this perp's funding."


class PlanHedge(Params):
    venue: str | None = Field(None, description="Where the perp is")
    coin: str | None = Field(None, description="ETH, or ETHUSDT")
    side: SideParam | None = Field(None, description="Of the perp")
    size: SizeParam | None = Field(None, description="Of the perp: coins, or '$50k'")
    until: Horizon | None = None
    market_id: MarketId | None = None
    rate_move: Share | None = Field(None, description="To survive; default 0.05")
    count_held: bool = True
    csv: str | None = Field(None, description="Many perps: venue,symbol,side,size")
    csv_path: str | None = None
    cash_and_carry: CashAndCarry | None = Field(None, description="If spot is held against a short")


@tool(
    "analysis",
    core=True,
    public=True,
    example={"venue": "Binance", "coin": "ETH", "side": "long", "size": "10"},
)
async def plan_hedge(app: App, args: PlanHedge) -> Data:
    """Fix a perp's funding, or lock in a cash-and-carry. Describe the perp, not the hedge.

    Picks the market, side and size, less what is already held, and gives the all-in rate, cost
    and collateral. Give opposite perps on two venues as csv: a spread market may cover both.
    confirm_action(previewId) places it.
    """
    one_of(size=args.size, csv=args.csv, csvPath=args.csv_path)
    listed = await _listed_perps(app, args)
    (everything, assets), named = await asyncio.gather(
        choice.live_markets(app), app.venue.directory.by_ids(filter(None, [args.market_id]))
    )
    if args.market_id and not named:
        raise choice.no_market(f"marketId: there is no market {args.market_id}.", everything)
    chosen = next(iter(named.values()), None)
    if chosen:
        _check_named(chosen, listed)
    perps = listed or [_described_perp(args, chosen, everything)]
    listings, half_fitting = _relevant(perps, chosen, everything)
    markets, means = await asyncio.gather(
        read_markets(app.venue.chain, listings + half_fitting, assets, app.known_owner(), depth=50),
        mean_funding(app.venue.api, listings),
    )
    until = args.until
    if isinstance(until, Month):
        until = until.end(markets[0].read_at, (listing.maturity for listing in listings))
    if until is not None and until <= markets[0].read_at:
        raise InvalidParams("until", "it is in the past.", hint="Give a date with its year.")
    usable, watched = markets[: len(listings)], markets[len(listings) :]
    hedges, unhedged, comparisons = _hedges(perps, usable, args, until)
    move = plans.SURVIVED_MOVE if args.rate_move is None else args.rate_move
    figures: Data = {"items": [_row(hedge, means, until, move) for hedge in hedges]}
    decision = " ".join(map(_in_words, hedges)) or "None of these perps can be hedged."
    if comparisons:
        decision += "".join(map(_why, comparisons))
        figures["covers"] = [
            _cover_row(cover, move) | {"isChosen": cover is each.chosen}
            for each in comparisons
            for cover in (each.chosen, each.rejected)
        ]
    gaps = [gap for hedge in hedges for gap in _gaps(hedge, means)]
    gaps += [
        f"{amount(m.held)} YU of the spread market {m.id} are held, and not counted. If they "
        "cover this perp, give it with its opposite one, as csv."
        for m in watched
        if m.held and args.count_held
    ]
    gaps += [f"The spread {m.id} is {m.closed}." for m in usable if m.is_spread and m.closed]
    if chosen and not listed and not perps[0].is_paid_by(chosen):
        gaps.append("This market follows other funding than the perp's. The difference stays open.")
    if unhedged:
        figures["unhedged"] = unhedged[:_MOST_UNHEDGED]
        gaps.append(f"{len(unhedged)} of the perps stay unhedged.")
    if args.cash_and_carry and hedges and hedges[0].market.depth(Side.SHORT):
        market = hedges[0].market
        figures["cashAndCarry"], verdict, unknown = cash_and_carry.compare(
            args.cash_and_carry, market, abs(hedges[0].target), means[feed(market.listing)].month
        )
        decision, gaps = decision + verdict, gaps + unknown
    figures |= await _offer(app, hedges, move)
    assumptions = _assumptions(args, hedges, until)
    return answers.answer(decision, figures, assumptions, gaps, markets[0].read_at)


async def _listed_perps(app: App, args: PlanHedge) -> list[Perp]:
    if args.size:
        return []
    single = {"coin": args.coin, "side": args.side, "cashAndCarry": args.cash_and_carry}
    for name, value in single.items():
        if value is not None:
            raise InvalidParams(name, "it is for one perp, not a CSV.", hint=f"Leave out {name}.")
    text = args.csv or ""
    if args.csv_path:
        app.require_local_files("csvPath")
        text = await asyncio.to_thread(perp_csv.read_text, args.csv_path)
    return perp_csv.read_perps(text, args.venue)


def _described_perp(args: PlanHedge, chosen: Listing | None, everything: list[Listing]) -> Perp:
    assert args.size
    side = Side.SHORT if args.cash_and_carry and args.side is None else args.side
    if side is None or (args.cash_and_carry and side is Side.LONG):
        problem = "it is required." if side is None else "a cash-and-carry's perp is short."
        raise InvalidParams("side", problem, hint="Give the side of the perp itself.")
    in_dollars, unit = args.size.unit == "usd", args.size.unit
    name = args.coin or (None if unit in ("usd", "yu") else unit)
    contract = Contract.named(name) if name else Contract.of(chosen) if chosen else None
    venue = args.venue or (chosen.venue if chosen else None)
    if contract is None or venue is None:
        raise InvalidParams(
            "coin" if contract is None else "venue",
            "it is required, as each venue's perp pays its own funding.",
            hint="Give venue and coin, or a marketId. Ask the user where the perp is.",
            venues=sorted(
                {leg.venue for m in choice.matching(everything, name) for leg in legs(m)}
            ),
        )
    if any(choice.names_spread(venue, listing) for listing in everything):
        raise InvalidParams("venue", "it names a spread, where no perp trades.", hint=_PAIR_HINT)
    if chosen and contract.coin != Contract.of(chosen).coin:
        raise InvalidParams("marketId", "that market is of another coin.", hint="Leave it out.")
    in_dollars |= plain_symbol(unit) in ("USDT", "USDC")
    if not in_dollars and unit != "yu" and plain_symbol(unit) != contract.coin:
        raise InvalidParams("size", "its unit is not the perp's coin.", hint="Give coins or '$'.")
    signed = side.sign * args.size.amount
    return Perp(clean(venue), contract, 0 if in_dollars else signed, signed if in_dollars else 0)


def _check_named(market: Listing, listed: Sequence[Perp]) -> None:
    """A marketId is an outright for one perp, or a spread for a pair."""
    choice.require_known_kind(market, "marketId")
    if not isinstance(market.kind, Spread):
        if listed:
            hint = "Leave out marketId."
            raise InvalidParams("marketId", "with a CSV, it can only name a spread.", hint=hint)
    elif not any(
        all(side.sign * leg.sign in _signs(listed, leg) for leg in legs(market)) for side in Side
    ):
        problem = f"it is a spread, on {market.kind.meaning}, and hedges no perp alone."
        raise InvalidParams("marketId", problem, hint=_PAIR_HINT)


def _signs(perps: Sequence[Perp], leg: Leg) -> set[int]:
    return {Side.of(perp.coins or perp.usd).sign for perp in perps if perp.is_leg(leg)}


def _relevant(
    perps: Sequence[Perp], chosen: Listing | None, everything: list[Listing]
) -> tuple[list[Listing], list[Listing]]:
    """The markets to hedge in, and the spreads that have only one of the perps as a leg."""
    known = {m.market_id: m for m in (*everything, *filter(None, [chosen]))}.values()
    if chosen and not isinstance(chosen.kind, Spread):
        return [m for m in known if feed(m) == feed(chosen)], []
    touching = [m for m in known if any(_signs(perps, leg) for leg in legs(m))]
    whole = [m for m in touching if all(_signs(perps, leg) for leg in legs(m))]
    if not whole:
        raise choice.no_market(
            "Boros has no market for that perp's own funding. Another venue's market, named by "
            "marketId, would leave the difference between the two rates open."
            + (f" {_PAIR_HINT}" if touching else ""),
            everything,
        )
    return whole, [listing for listing in touching if listing not in whole]


def _needs(
    perps: Sequence[Perp], markets: Sequence[Market], args: PlanHedge, until: int | None
) -> dict[Hashable, Need]:
    """Perps that pay the same funding are netted."""
    named = [m for m in markets if m.id == args.market_id and not m.is_spread]
    listed = [leg for market in markets for leg in legs(market.listing)]
    groups: dict[Hashable, list[Perp]] = {}
    for perp in perps:
        fitting = {leg.perp for leg in listed if perp.is_leg(leg)}
        groups.setdefault(fitting.pop() if len(fitting) == 1 else perp, []).append(perp)

    def need(group: list[Perp], *, is_one_perp: bool) -> Need:
        candidates = named or [m for m in markets if group[0].is_paid_by(m.listing)]
        if not candidates:
            return Need(group, None, _NO_MARKET)
        if len({feed(m.listing) for m in candidates}) > 1 or not (is_one_perp or named):
            reason = "The venue has several perps of this coin. Name it in full, as in ETHUSDT."
            return Need(group, None, reason)
        market = hedging.choose(candidates, until)
        sizes = [perp.size_in(market) for perp in group]
        if None in sizes:
            return Need(group, None, "Boros gave no price for the coin. Give the size in dollars.")
        others = hedging.same_feed(market, markets)
        hedge = Hedge(market, sum(filter(None, sizes)), others, args.count_held)
        return Need(group, hedge, market.closed and f"Market {market.id} is {market.closed}.")

    return {key: need(each, is_one_perp=key != each[0]) for key, each in groups.items()}


def _hedges(
    perps: Sequence[Perp], markets: Sequence[Market], args: PlanHedge, until: int | None
) -> tuple[list[Hedge], list[Data], list[Comparison]]:
    hedges, needs, comparisons = covers.with_spreads(
        _needs(perps, markets, args, until),
        markets,
        until,
        counts_held=args.count_held,
        named=args.market_id,
    )
    unhedged = []
    for key, need in needs.items():
        spreads = (h.market for h in hedges if key in [leg.perp for leg in legs(h.market.listing)])
        spread = next(spreads, None) if need.share else None
        if hedge := need.hedge:
            if not spread or hedge.held or hedge.market.usd(abs(hedge.gap)) >= MIN_ORDER_USD:
                hedges.append(hedge)
        elif not spread or (left := spread.usd(need.gap_in(spread))) >= MIN_ORDER_USD:
            rest = f"The spread leaves {usd_text(left)} of it. " if spread else ""
            unhedged += [
                {
                    "venue": perp.venue,
                    "perp": perp.contract.name,
                    "reason": f"{rest}{need.obstacle}",
                }
                for perp in need.perps[: 1 if spread else None]
            ]
    if len(hedges) > _MOST_MARKETS:
        raise InvalidParams("csv", "it needs over 10 markets.", hint="Split it into smaller files.")
    return (
        sorted(hedges, key=lambda h: (not h.market.is_spread, h.market.id)),
        unhedged,
        comparisons,
    )


def _cover_row(cover: Cover, move: int) -> Data:
    trades = (f"{q.side.word} {amount_text(q.wanted)} YU of market {m.id}" for m, q in cover.legs)
    return {
        "cover": ", ".join(trades) or "nothing",
        "isSpreadMarket": cover.spread.quote is not None,
        "netFixedCostUsd": dollars(cover.cost),
        "collateralUsd": dollars(sum(m.usd(plans.collateral(m, q, move)) for m, q in cover.legs)),
        "uncoveredUsd": dollars(cover.uncovered),
        "coverEnds": min((time_text(m.state.maturity) for m, _ in cover.legs), default=None),
    }


def _why(compared: Comparison) -> str:
    spread = f"the spread market {compared.chosen.spread.market.id}"
    if compared.chosen.spread.quote:
        return f" The pair is covered by {spread}, because {compared.reason}."
    return f" The pair is covered without {spread}, because {compared.reason}: see covers."


def _row(hedge: Hedge, means: Mapping[str, MeanFunding], until: int | None, move: int) -> Data:
    market, quote = hedge.market, hedge.quote
    row = answers.leg_row(market, quote) if quote else answers.market_row(market) | {"size": "0"}
    row |= {"perpInYu": amount_text(hedge.target), "alreadyHeld": amount(hedge.held)}
    if hedge.by_spread:
        row["spreadCoverYu"] = amount(hedge.by_spread)
    if quote and quote.size:
        row |= _costs(hedge, quote, means[feed(market.listing)], move)
    row["coverEnds"] = time_text(market.state.maturity)
    if until is not None and abs(left := until - market.state.maturity) >= DAY:
        row["uncoveredDays" if left > 0 else "closeEarlyByDays"] = answers.days(abs(left))
        mean = means[feed(market.listing)].month
        if left < 0 and quote and quote.size and mean is not None:
            row["breakEvenExitApr"] = apr(hedge.break_even_exit(quote, mean, -left))
    if others := [other for other in hedge.others if not other.closed]:
        row["otherMarkets"] = ", ".join(
            f"{m.id} ({m.collateral.symbol}, {time_text(m.state.maturity)[:10]})" for m in others
        )
    return row


def _costs(hedge: Hedge, quote: Quote, means: MeanFunding, move: int) -> Data:
    market, all_in = hedge.market, hedge.market.all_in(quote)
    kind = "Cost" if quote.side is Side.LONG else "Income"

    def total(rate: int | None) -> int | None:
        return None if rate is None else quote.side.sign * hedge.funding_paid(quote, rate)

    return {
        "allInApr": apr(all_in),
        f"fixed{kind}": amount(total(all_in)),
        f"fixed{kind}Usd": dollars(market.usd(total(all_in) or 0)),
        "entranceFee": amount(market.entrance_fee),
        "mean7dApr": apr(means.week),
        "mean30dApr": apr(means.month),
        f"floating{kind}At30dMean": amount(total(means.month)),
        "collateralToSurviveMove": amount(plans.collateral(market, quote, move)),
    }


def _in_words(hedge: Hedge) -> str:
    market, quote = hedge.market, hedge.quote
    name = f"{answers.named(market.listing)} (market {market.id})"
    if quote is None:
        excess = -hedge.gap
        advice = f", and {amount(excess)} YU too many are held" if excess > 0 else ""
        return f"Nothing to add in {name}: under $10 is uncovered{advice}."
    if not quote.size:
        return f"There is no hedge in {name} now: its book is empty."
    paid = quote.side.sign * market.all_in(quote)
    held = f", beside {amount(hedge.held)} already held and counted as cover" if hedge.held else ""
    part = "" if quote.complete else f" of the {amount(quote.wanted)} needed (the book has no more)"
    return (
        f"{quote.side.word.capitalize()} {amount_text(quote.size)} YU{part} of {name}{held}: "
        f"that {'pays' if paid > 0 else 'receives'} a fixed {percent_text(abs(paid))} all in, "
        f"until {time_text(market.state.maturity)[:10]}."
    )


def _gaps(hedge: Hedge, means: Mapping[str, MeanFunding]) -> Iterator[str]:
    market, quote = hedge.market, hedge.quote
    if quote and not quote.complete:
        yield f"{answers.thin_book(market, quote)} It is not in the preview."
    if len(means[feed(market.listing)].known) < 2:
        yield f"Mean funding is missing, in whole or part, for market {market.id}."
    for other in hedge.others:
        if (
            hedge.held
            and other.held
            and other.seconds
            and other.state.maturity < market.state.maturity
        ):
            ends = time_text(other.state.maturity)
            yield f"What is held in market {other.id} ends at {ends}. Use roll_position on it."


async def _offer(app: App, hedges: Sequence[Hedge], move: int) -> Data:
    wanted = [(hedge.market, hedge.quote) for hedge in hedges if hedge.quote]
    if whole := [leg for leg in wanted if leg[1].complete]:
        return await plans.offer(app, [s for leg in whole for s in plans.opening(*leg, move=move)])
    if wanted:
        return plans.declined(*plans.THIN_BOOK)
    return {}


def _assumptions(args: PlanHedge, hedges: Sequence[Hedge], until: int | None) -> Iterator[str]:
    move = plans.SURVIVED_MOVE if args.rate_move is None else args.rate_move
    yield "The hedge takes the perp's own side, and is held to maturity with the perp unchanged."
    if any(hedge.market.is_spread for hedge in hedges):
        yield "A spread takes the side of its first venue's perp, and covers only both together."
    if not args.market_id:
        rule = "the latest" if until is None else f"the nearest to {time_text(until)[:10]}"
        yield f"The maturity is {rule}. Pass marketId for one of otherMarkets."
    yield (
        "The offsetting funding arrives on the perp's venue, so the hedge can still be liquidated "
        f"on Boros. collateralToSurviveMove covers {amount_text(move * 100)} points against it."
    )
    if any(hedge.held for hedge in hedges):
        yield "Positions on the same funding count as cover. If they are not, pass countHeld false."
    if any(hedge.market.state.maturity - (until or math.inf) >= DAY for hedge in hedges):
        yield "A close at until breaks even at breakEvenExitApr, if funding keeps its 30-day mean."
    if any(not hedge.market.margined_in_its_coin for hedge in hedges):
        yield "YU in another collateral drift: a 20% rise in the coin uncovers a sixth of the perp."
    if not args.size:
        yield "Rows on one feed are netted. A row with no side is long unless its size is negative."
    if args.cash_and_carry:
        yield "Capital is spot plus margins. Coin posted on Boros is spot too: hedge it."
        yield "Fixing gives up funding spikes, and those spikes drain the Boros margin."
        if args.cash_and_carry.future_price:
            yield "The future is taken to expire with the Boros market, against Boros's spot price."
