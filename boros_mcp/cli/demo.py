"""`boros-mcp demo`: the main job from start to end, with a real server on a throw-away sandbox."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from decimal import ROUND_DOWN, Decimal
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

import click
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from boros_mcp.cli.output import console
from boros_mcp.cli.tables import show_envelope
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import percent_text
from boros_mcp.sandbox.api.stop_book import StopBook
from boros_mcp.sandbox.default_world import WETH
from boros_mcp.sandbox.opening import new_chain
from boros_mcp.sandbox.owner import complete_link
from boros_mcp.sandbox.runtime import Sandbox, run_sandbox

Data = dict[str, Any]

_CU_PER_MINUTE = 200
_PROGRAM = ("-P", "-m", "boros_mcp")
_RUNNER_SECONDS = 60
_MARKET = {"marketId": 1}
_LONG = {**_MARKET, "side": "long"}
_FILL = "filledSize averageApr fee positionAfter txHash"


@click.command("demo")
def command() -> None:
    """Trade from start to end on a throw-away sandbox.

    A real boros-mcp server runs as a child process, and is driven over stdio as an assistant would
    drive it. No real money, wallet or network is involved.
    """
    asyncio.run(_run())


class Assistant:
    """Calls tools, and shows each call with the telling fields of its result."""

    _client: Client

    def __init__(self, env: dict[str, str]) -> None:
        self.env = env
        self._console = console()
        self._steps = 0

    async def chat(self, talk: Callable[[], Awaitable[None]]) -> None:
        """Each chat has a server of its own, which ends with it."""
        server = StdioServerParameters(command=sys.executable, args=[*_PROGRAM], env=self.env)
        failure = None
        async with Client(stdio_client(server)) as self._client:
            try:
                await talk()
            except BorosError as error:
                # Raised in here, it would leave the client wrapped in an exception group.
                failure = error
        if failure:
            raise failure

    def step(self, title: str) -> None:
        self._steps += 1
        self._console.print(f"\n{self._steps}. {title}", style="bold")

    def note(self, text: str) -> None:
        self._console.print(text, style="italic")

    async def call(self, tool: str, arguments: Mapping[str, Any], show: str) -> Data:
        """Where the tool answers with a link, the owner signs there and the outcome is shown."""
        given = ", ".join(f"{name}={value}" for name, value in arguments.items())
        self._console.print(f"> {tool}({given})", style="cyan")
        data = await self._ask(tool, arguments)
        if data.get("status") == "waiting_for_wallet":
            self.note("The owner opens the link, and signs with the sandbox's built-in wallet.")
            await complete_link(data["url"])
            data = await self._ask("get_action", {"actionId": data["actionId"], "waitSeconds": 30})
            if data["status"] != "succeeded":
                raise _stopped(tool, f"The action is still {data['status']}.")
        show_envelope({"ok": True, "data": _only(show.split(), data)}, self._console, self._console)
        return data

    async def _ask(self, tool: str, arguments: Mapping[str, Any]) -> Data:
        envelope = (await self._client.call_tool(tool, dict(arguments))).structured_content
        if not envelope["ok"]:
            raise _stopped(tool, envelope["error"]["message"])
        return dict(envelope["data"])


def _only(fields: list[str], data: Data) -> Data:
    for rows in ("items", "byToken", "summaryByToken"):
        if rows in data:
            return {"items": [_only(fields, row) for row in data[rows]]}
    return {name: data[name] for name in fields}


def _stopped(tool: str, cause: str) -> BorosError:
    hint = "This is a fault of boros-mcp. Please report it with the output above."
    return BorosError("DEMO_FAILED", f"The demo stopped at {tool}. {cause}", hint=hint)


async def _run() -> None:
    console().print("Starting a local chain and a local Boros API. Nothing here is real money.")
    with tempfile.TemporaryDirectory(prefix="boros-demo-") as folder:
        async with new_chain() as opened, run_sandbox(opened, _CU_PER_MINUTE) as sandbox:
            inherited = {k: v for k, v in os.environ.items() if not k.startswith("BOROS_")}
            quiet = {"BOROS_NO_BROWSER": "1", "BOROS_LOG_LEVEL": "warning"}
            assistant = Assistant(inherited | sandbox.env(Path(folder)) | quiet)
            wallet_before = await sandbox.owner.wallet_balance(WETH)
            await assistant.chat(lambda: _day(assistant, sandbox))
            await _night(assistant, sandbox)
            await assistant.chat(lambda: _morning(assistant, sandbox, wallet_before))


async def _day(assistant: Assistant, sandbox: Sandbox) -> None:
    step, call = assistant.step, assistant.call

    step("See the markets. This needs no key and no set-up.")
    await call("get_markets", {}, "marketId symbol collateral markApr floatingApr")

    step("Approve an agent: a local key that can trade within limits, but cannot withdraw.")
    await call("setup_agent", {}, "status agentAddress rootAddress expiryDate")

    step("Deposit 2 WETH as collateral.")
    deposit = {"tokenId": WETH, "humanAmount": 2, "mode": "execute"}
    await call("deposit", deposit, "status humanAmount symbol txHash")

    step("Top up the gas balance from which Boros's relay is paid.")
    await call("pay_gas", {"amount": 2, **_MARKET}, "status paid collateral creditUsd")

    step("Preview a long of 20 YU, which pays the fixed rate and receives funding.")
    preview = await call(
        "place_order",
        {**_LONG, "size": "20", "orderType": "market"},
        "status sizeUsd averageApr fee marginRequired breakEvenApr healthAfter withinLimits",
    )

    step("Place that market order. The outcome is read from the chain's receipt.")
    await call("confirm_action", {"previewId": preview["previewId"]}, f"status {_FILL}")

    step("Rest a limit order at 7%, and cancel it.")
    limit = {**_LONG, "size": "5", "orderType": "limit", "limitApr": 0.07, "mode": "execute"}
    resting = await call("place_order", limit, "status restingSize orderIds")
    cancel = {**_MARKET, "orderIds": resting["orderIds"]}
    await call("cancel_orders", cancel, "status cancelledCount")

    step("Funding settles.")
    await sandbox.set_funding(1, "0.3")
    await sandbox.advance(3 * 86_400)
    assistant.note("In the sandbox, funding jumps to 30% and three days pass.")
    await call("get_positions", {}, "marketSymbol side size fixedApr markApr unrealisedPnl")

    step("See where the profit came from.")
    parts = "collateral totalPnl carry unrealisedPnl tradingFees settlements totalPnlUsd"
    await call("explain_pnl", {}, parts)

    step("Close the position.")
    await call("close_position", {**_LONG, "mode": "execute"}, f"status {_FILL}")

    step("Leave a bid at 7.7% for the night, with a stop-loss at 7.3% and a take-profit at 9%.")
    bracket = {"limitApr": 0.077, "stopLossApr": 0.073, "takeProfitApr": 0.09}
    bid = await call("place_order", limit | bracket, "status restingSize")
    assistant.note(bid["rule"]["summary"])


async def _night(assistant: Assistant, sandbox: Sandbox) -> None:
    def waiting() -> list[str]:
        stops = sandbox.ctx.state(StopBook).orders.values()
        return [
            f"a {stop.kind.in_words} at {percent_text(stop.trigger)}"
            for stop in stops
            if stop.status.is_active
        ]

    async def until_boros_holds(count: int) -> None:
        for _ in range(_RUNNER_SECONDS * 10):
            if len(waiting()) == count:
                return
            await asyncio.sleep(0.1)
        raise _stopped("the bracket", "The runner did not act.")

    assistant.step("The chat ends. No client is connected, and `boros-mcp run` keeps watch.")
    runner = await asyncio.create_subprocess_exec(
        sys.executable, *_PROGRAM, "run", env=assistant.env, stdout=DEVNULL, stderr=DEVNULL
    )
    try:
        await sandbox.move_rate(1, "0.076")
        await until_boros_holds(2)
        placed = " and ".join(waiting())
        assistant.note(f"The rate falls to 7.6%, and the bid fills. The runner places {placed}.")
        await sandbox.move_rate(1, "0.072")
        await until_boros_holds(0)
        assistant.note("It falls to 7.2%. The stop-loss fires, and the take-profit is cancelled.")
    finally:
        with suppress(ProcessLookupError):
            runner.terminate()
        await runner.wait()


async def _morning(assistant: Assistant, sandbox: Sandbox, wallet_before: Decimal) -> None:
    step, call = assistant.step, assistant.call

    step("In the morning, a new chat asks what has happened.")
    await call("get_events", {"limit": 6}, "text")
    summary = await call("get_portfolio_summary", {}, "collateral availableMargin")

    step("Withdraw the collateral and the profit.")
    free = Decimal(summary["summaryByToken"][0]["availableMargin"]).quantize(
        Decimal("0.0001"), ROUND_DOWN
    )
    withdrawal = {"tokenId": WETH, "humanAmount": float(free)}
    await call("withdraw", withdrawal, "status humanAmount symbol txHash")
    await sandbox.advance(900)
    gain = await sandbox.owner.wallet_balance(WETH) - wallet_before
    assistant.note(f"15 minutes later it is paid out. The wallet has changed by {gain:+} WETH.")

    step("Revoke the agent.")
    await call("revoke_agent", {}, "status agentAddress txHash")
    assistant.note("\nDone. To paper-trade with your own assistant: boros-mcp setup --help")
