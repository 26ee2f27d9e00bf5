"""What is timed: each tool with its documented example, and the calls that need a set-up."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from random import Random

from bench.product import Server
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import DAY, time_text, to_raw
from boros_mcp.tools.framework.catalog import Effect, catalog
from tests.support.trading import close, limit, market

Prepare = Callable[[Server, Random], Awaitable[dict]]
_EXECUTE = {"mode": "execute"}
_CANCEL_ALL = {"marketId": 1, "cancelAll": True}
_CHARTS = ("get_orderbook", "get_market_indicators", "assess_risk", "screen_markets", "backtest")
_BULK_WORK = ("export_history", "get_statement", "backtest")


@dataclass(frozen=True)
class Case:
    """`prepare` is not timed. It sets the account up, and gives the arguments of one call."""

    name: str
    tool: str
    prepare: Prepare

    @property
    def is_bulk_work(self) -> bool:
        return self.tool in _BULK_WORK or self.name.endswith("chart")


_SPECIAL: list[Case] = []


def _case(tool: str, variant: str = ""):
    def register(prepare: Prepare) -> Prepare:
        _SPECIAL.append(Case(f"{tool} {variant}".strip(), tool, prepare))
        return prepare

    return register


def _fixed(arguments: dict) -> Prepare:
    async def prepare(_server, _random):
        return arguments

    return prepare


def amount(random: Random, about: float = 0.2) -> str:
    """Never the same twice, because the product takes an identical order for a retry."""
    return f"{about * random.uniform(1, 1.5):.8f}"


def batch(random: Random, count: int) -> dict:
    top = limit_tick(to_raw("0.075"), Side.LONG, 2)
    orders = {
        "side": "long",
        "timeInForce": "ALO",
        "sizes": [amount(random) for _ in range(count)],
        "limitTicks": [top - n // 2 for n in range(count)],
    }
    return {"entries": [{"kind": "bulk", "bulks": [{"marketId": 1, "orders": orders}]}]} | _EXECUTE


@_case("get_settlement_summary")
async def _(server, random):
    now = int(time.time())
    return {"marketIds": [1], "fromTimestamp": now - 2 * DAY, "toTimestamp": now}


@_case("get_orders")
async def _(server, random):
    return {}


@_case("export_history")
async def _(server, random):
    return {}


@_case("place_order", "market preview")
async def _(server, random):
    return market(amount(random), mode="simulate")


@_case("place_order", "limit preview")
async def _(server, random):
    return limit(amount(random), mode="simulate")


@_case("place_order", "market")
async def _(server, random):
    return market(amount(random))


@_case("close_position")
async def _(server, random):
    # Less than any of the orders before it, which are all that a guarded account holds.
    return close(size=amount(random, 0.13))


@_case("place_order", "limit")
async def _(server, random):
    return limit(amount(random))


@_case("confirm_action", "market")
async def _(server, random):
    preview = await server.call("place_order", market(amount(random), mode="simulate"))
    return {"previewId": preview["previewId"]}


@_case("confirm_action", "limit")
async def _(server, random):
    preview = await server.call("place_order", limit(amount(random), mode="simulate"))
    return {"previewId": preview["previewId"]}


@_case("get_action")
async def _(server, random):
    return {"actionId": (await server.call("place_order", market(amount(random))))["actionId"]}


@_case("cancel_orders")
async def _(server, random):
    placed = await server.call("place_order", limit(amount(random)))
    return {"marketId": 1, "orderIds": placed["orderIds"]}


async def clear_orders(server: Server) -> None:
    if (await server.call("get_orders", {"marketId": 1, "orderType": [0]}))["items"]:
        await server.call("cancel_orders", _CANCEL_ALL)


@_case("place_orders", "80")
async def _(server, random):
    await clear_orders(server)
    return batch(random, 80)


@_case("place_orders", "10")
async def _(server, random):
    await clear_orders(server)
    return batch(random, 10)


@_case("enter_exit_markets")
async def _(server, random):
    entered = (await server.call("get_entered_markets", {"tokenId": 1}))["items"]
    return {"action": "exit" if entered else "enter", "marketIds": [2]}


@_case("cash_transfer")
async def _(server, random):
    arguments = {"marketId": 6, "direction": "cross_to_isolated"} | _EXECUTE
    return arguments | {"humanAmount": amount(random, 20)[:-2]}


@_case("pay_gas")
async def _(server, random):
    return {"marketId": 1, "amount": amount(random, 1)}


@_case("add_liquidity")
async def _(server, random):
    return {"marketId": 3, "humanCash": amount(random)} | _EXECUTE


@_case("remove_liquidity")
async def _(server, random):
    return {"marketId": 3, "humanLp": amount(random, 0.05)} | _EXECUTE


def _stop(random: Random) -> dict:
    return {"marketId": 1, "type": "stop_loss", "stopApr": amount(random, 0.04)}


async def _clear_stops(server: Server) -> None:
    if (await server.call("get_orders", {"orderType": [2, 3]}))["items"]:
        await server.call("cancel_stop_orders", _CANCEL_ALL)


@_case("place_stop_order")
async def _(server, random):
    await _clear_stops(server)
    return _stop(random)


@_case("cancel_stop_orders")
async def _(server, random):
    await _clear_stops(server)
    await server.call("place_stop_order", _stop(random))
    return _CANCEL_ALL


async def _clear_rules(server: Server) -> None:
    await server.call("cancel_rules", {"cancelAll": True})


async def _let_the_runner_pass() -> None:
    """A new rule wakes it. Its passes are timed in the part `rules`."""
    await asyncio.sleep(0.5)


async def _alert(server: Server, random: Random) -> dict:
    await _clear_rules(server)
    made = await server.call("set_alert", {"marketId": 1, "markAbove": amount(random, 0.5)})
    await _let_the_runner_pass()
    return {"ruleIds": [made["rule"]["ruleId"]]}


@_case("roll_position", "standing")
async def _(server, random):
    return {"marketId": 4, "until": time_text(time.time() + 60 * DAY), "limitApr": 0.1}


@_case("place_order", "with a bracket")
async def _(server, random):
    return market(amount(random), mode="simulate", stopLossApr=0.07, takeProfitApr=0.1)


@_case("quote_ladder", "standing")
async def _(server, random):
    return {"margin": "0.2 ETH", "marketId": 1, "days": 7}


@_case("set_alert")
async def _(server, random):
    await _let_the_runner_pass()
    return {"marketId": 1, "markAbove": amount(random, 0.5)}


# The cancel comes last, so that no runner's passes are counted for a later call.
_case("resume_rules")(_alert)
_case("cancel_rules")(_alert)


@_case("change_limits")
async def _(server, random):
    return {"dailyGas": amount(random, 10**5)}  # Looser, so it gives a link and changes nothing.


@_case("setup_agent")
async def _(server, random):
    return {"force": True}


@_case("cancel_withdraw")
async def _(server, random):
    return {"tokenId": 2, "force": True}


def cases() -> list[Case]:
    """Reads come first, while the account is as it was seeded."""
    special = {case.tool for case in _SPECIAL} - {"roll_position", "quote_ladder"}
    tools = catalog()
    plain = [Case(n, n, _fixed(tool.example)) for n, tool in tools.items() if n not in special]
    charts = [Case(f"{n} chart", n, _fixed(tools[n].example | {"chart": True})) for n in _CHARTS]

    def turn(case: Case) -> int:
        effect = Effect.TRADES if case.tool == "get_action" else tools[case.tool].effect
        return list(Effect).index(effect)

    return sorted([*plain, *charts, *_SPECIAL], key=turn)
