"""Compares each kind of call that we sign with what Boros's builder makes. Nothing is signed."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from eth_abi.exceptions import DecodingError

from boros_mcp.cli.doctor.findings import REPORT_IT, Finding
from boros_mcp.cli.doctor.samples import Sample, samples
from boros_mcp.cli.doctor.venue import SAMPLE_OWNER, sample_market
from boros_mcp.execution.snapshot import Facts, Unread
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.ids import from_hex
from boros_mcp.risk.limits import Limits
from boros_mcp.venue.api.client import ApiRefused
from boros_mcp.venue.api.trading import BuiltCall, built_calls
from boros_mcp.wiring import App

# Boros does not say how it scales a JSON number, so a difference in the last digits is no fault.
_ROUNDING = "a rate's last digits"
_NEGLIGIBLE = 10**6


async def agrees_with_builder(app: App) -> Finding:
    market = await sample_market(app)
    kinds = samples(market, (await app.venue.directory.collaterals())[market.token_id])
    planned = await _planned(app, kinds)
    found = await asyncio.gather(
        *map(_differences, [app] * len(kinds), kinds, planned, strict=True)
    )
    where = f"in market {market.market_id}"
    differing = [
        f"For {kind.name} {where}, Boros's builder differs in: {', '.join(fields)}."
        for kind, fields in zip(kinds, found, strict=True)
        if fields
    ]
    if any(field != _ROUNDING for fields in found for field in fields):
        return Finding("failed", " ".join(differing), REPORT_IT)
    if differing:
        return Finding("warning", " ".join(differing), "Run `boros-mcp doctor --probe`.")
    return Finding("ok", f"For {len(kinds)} kinds of call {where}, it equals Boros's builder's.")


async def _planned(app: App, kinds: list[Sample]) -> list[list[Call]]:
    """What each would sign, without its simulation: the samples' owner has no margin."""
    facts: Facts = {}
    while True:
        snapshot, planned = app.simulator.snapshot(SAMPLE_OWNER, Limits.defaults({}), facts), []
        for kind in kinds:
            snapshot.entered.clear()
            with suppress(Unread):
                planned.append(kind.calls(snapshot))
        if snapshot.is_complete:
            return planned
        _, results = await app.venue.chain.simulate(list(snapshot.asked.values()))
        facts = facts | dict(zip(snapshot.asked, results, strict=True))


async def _differences(app: App, kind: Sample, ours: list[Call]) -> list[str]:
    """There are none if any of the sample's requests gives our calls."""
    fields: list[str] = []
    for body in kind.bodies:
        try:
            built = await built_calls(app.venue.api, kind.route, body)
        except ApiRefused as refusal:
            return [f"refusing it ({refusal.code})"]
        if len(built) != len(ours):
            return ["the number of calls"]
        pairs = zip(ours, built, strict=True)
        fields = [name for own, other in pairs for name in _compare(own, other, kind.choices)]
        if not fields:
            break
    return list(dict.fromkeys(fields))


def _compare(ours: Call, built: BuiltCall, choices: tuple[str, ...]) -> list[str]:
    theirs, function = from_hex(built.calldata), ours.function
    if theirs[:4] != function.selector:
        return ["the function"]
    if built.account_id != ours.account[-1]:
        return ["the sub-account"]
    try:
        (own,), (other,) = function.decode_input(ours.data), function.decode_input(theirs)
    except DecodingError:
        return ["the encoding"]
    own |= {name: other[name] for name in choices if name in own}
    if function.encode(own) == theirs:
        return []
    return list(_unequal("", own, other)) or ["the encoding"]


def _unequal(name: str, own: Any, other: Any) -> Iterator[str]:
    if isinstance(own, dict):
        for key in own:
            yield from _unequal(key, own[key], other[key])
    elif isinstance(own, list | tuple) and len(own) == len(other):
        for pair in zip(own, other, strict=True):
            yield from _unequal(name, *pair)
    elif own != other:
        is_rate = name.startswith("desiredMatchRate") and isinstance(own, int)
        yield _ROUNDING if is_rate and abs(own - other) < _NEGLIGIBLE else name
