"""Every action that the owner's wallet signs, by the name of its tool."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from urllib.parse import urljoin

from boros_mcp.app.agent_setup import Unlock, setup_task
from boros_mcp.app.app import App
from boros_mcp.app.limit_changes import limits_task
from boros_mcp.app.settings import Settings
from boros_mcp.app.stop_pages import RevokeWithStops
from boros_mcp.app.transfers import cancel_withdrawal, transfer
from boros_mcp.store.wallet_log import WalletLog
from boros_mcp.wallet.deposits import Deposit, PayTreasury
from boros_mcp.wallet.desk import Desk
from boros_mcp.wallet.emergency import EmergencyExit
from boros_mcp.wallet.site import Site
from boros_mcp.wallet.task import Data, Task
from boros_mcp.wallet.withdrawals import Withdraw


def open_desk(app: App) -> Desk:
    settings, network = app.settings, app.network
    built_in = None if network.is_live else settings.sandbox_wallet
    # The configured RPC's address may hold a credential, so no page is given it.
    public_rpc = Settings.model_fields["rpc_url"].default if network.is_live else None
    site = Site(
        network,
        app.http,
        urljoin(built_in, "rpc") if built_in else public_rpc,
        launches_browser=not (settings.no_browser or app.serves_remotely),
        public_origin=app.public_origin,
        built_in_wallet=built_in,
    )
    return Desk(app.chain, WalletLog(settings.profile_dir / "wallet"), site, partial(Unlock, app))


async def _revoke(app: App, agent: str | None) -> Task:
    if agent is None and (current := app.keystore.identity()):
        agent = current.agent
    return RevokeWithStops(app, app.keystore.owner(), agent)


async def exit_task(app: App, owner: str | None = None) -> Task:
    return EmergencyExit(app.chain, app.holdings, app.keystore, owner or app.keystore.owner())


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
