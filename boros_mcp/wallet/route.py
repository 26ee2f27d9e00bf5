"""Every action that the owner's wallet signs, by the name of its tool."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from urllib.parse import urljoin

from boros_mcp.settings import Settings
from boros_mcp.wallet.action_log import WalletLog
from boros_mcp.wallet.actions.agent_approval import Unlock, setup_task
from boros_mcp.wallet.actions.emergency_exit import EmergencyExit
from boros_mcp.wallet.actions.ending_stops import RevokeWithStops
from boros_mcp.wallet.actions.limit_change import limits_task
from boros_mcp.wallet.actions.transfers.deposits import Deposit, PayTreasury
from boros_mcp.wallet.actions.transfers.steps import cancel_withdrawal, transfer
from boros_mcp.wallet.actions.transfers.withdrawals import Withdraw
from boros_mcp.wallet.pages.site import Site
from boros_mcp.wallet.service import WalletService
from boros_mcp.wallet.task import Data, Task
from boros_mcp.wiring import App


def open_desk(app: App) -> WalletService:
    settings, network = app.settings, app.venue.network
    built_in = None if network.is_live else settings.sandbox_wallet
    # The configured RPC's address may hold a credential, so no page is given it.
    public_rpc = Settings.model_fields["rpc_url"].default if network.is_live else None
    site = Site(
        network,
        app.venue.http,
        urljoin(built_in, "rpc") if built_in else public_rpc,
        launches_browser=not (settings.no_browser or app.serves_remotely),
        public_origin=app.public_origin,
        built_in_wallet=built_in,
    )
    return WalletService(
        app.venue.chain, WalletLog(settings.profile_dir / "wallet"), site, partial(Unlock, app)
    )


async def _revoke(app: App, agent: str | None) -> Task:
    if agent is None and (current := app.profile.keystore.identity()):
        agent = current.agent
    return RevokeWithStops(app, app.profile.keystore.owner(), agent)


async def exit_task(app: App, owner: str | None = None) -> Task:
    return EmergencyExit(
        app.venue.chain,
        app.venue.holdings,
        app.profile.keystore,
        owner or app.profile.keystore.owner(),
    )


_BUILDERS: dict[str, Callable[..., Awaitable[Task]]] = {
    "setup_agent": setup_task,
    "revoke_agent": _revoke,
    "deposit": partial(transfer, Deposit),
    "withdraw": partial(transfer, Withdraw),
    "cancel_withdraw": cancel_withdrawal,
    "vault_pay_treasury": partial(transfer, PayTreasury),
    "change_limits": limits_task,
    "emergency_exit": exit_task,
}


async def build(app: App, tool: str, recipe: Data) -> Task:
    return await _BUILDERS[tool](app, **recipe)


async def request(app: App, tool: str, mode: str, **recipe: Any) -> Data:
    """A preview keeps the recipe, so that any process can build the same task from it."""
    task = await build(app, tool, recipe)
    if mode == "execute":
        return await app.wallet.open(task)
    owner = {"userAddress": task.owner} if task.owner else {}
    try:
        return app.wallet.preview(tool, recipe, task.facts | owner | await task.preview())
    finally:
        task.release()
