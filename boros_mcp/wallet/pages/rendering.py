"""Turns links into HTML, and into the state that their script acts on."""

import re
from contextlib import suppress
from functools import cache
from typing import Any

from eth_utils.address import to_checksum_address
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from boros_mcp.assets import WEB_DIR
from boros_mcp.protocol import units
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.network import Network
from boros_mcp.protocol.text import clean
from boros_mcp.wallet.link import Link
from boros_mcp.wallet.pages.glossary import terms_in
from boros_mcp.wallet.pages.site import Site
from boros_mcp.wallet.screen import Guidance

_LONGEST_TEXT = 2000


def _printable(value: Any) -> Any:
    """Markup is a subclass of str, and has been through here already."""
    return clean(value, _LONGEST_TEXT) if type(value) is str else value


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(WEB_DIR / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "about": units.about,
        "cents": units.cents_text,
        "checksummed": to_checksum_address,
        "date": units.date_text,
        "health": units.health_text,
        "rate": units.rate_text,
        "time": units.time_text,
        "usd": units.usd_text,
    }
    templates.tests["address"] = lambda text: bool(re.fullmatch("0x[0-9a-f]{40}", text))
    return templates


def render(template: str, network: Network, **context: Any) -> str:
    return _templates().get_template(template).render(network=network, **context)


async def guidance_of(link: Link) -> Guidance | None:
    if link.task.guide:
        with suppress(BorosError):
            return await link.task.guide.guidance(link.task.owner)
    return None


async def state_of(link: Link, site: Site, account: str | None) -> dict[str, Any]:
    """`parts` holds the HTML for each element of the page that can change."""
    version = link.version
    shown, guidance = await link.screen(account), await guidance_of(link)
    owner, guided = link.task.owner, guidance if link.leads_on else None
    context = {"link": link, "screen": shown, "guidance": guidance, "account": owner or account}
    parts = {
        name: render(f"parts/{name}.html", site.network, eth_price=site.eth_price, **context)
        for name in ("milestones", "summary", "fields", "progress")
    }
    terms = terms_in(parts["summary"] + parts["fields"])
    parts["glossary"] = render("parts/glossary.html", site.network, terms=terms)
    return {
        "version": version,
        "phase": link.phase,
        "status": link.status,
        "error": link.error.error().to_json() if link.error else None,
        "owner": to_checksum_address(owner) if owner else None,
        "account": None if link.is_deaf else account,
        "signer": link.task.signer,
        "walletProblem": link.wallet_problem,
        "isProposal": bool(link.pending and link.pending.is_proposal),
        "blocked": shown.obstacle is not None,
        "mayLand": link.may_land,
        "requests": link.requests,
        "hasNote": bool(link.note),
        "guiding": bool(guided and guided.leads_on),
        "keepsChanging": link.may_change or bool(guided and (guided.leads_on or guided.example)),
        "secondsLeft": max(0, int(link.lifetime - link.opened.age)),
        "parts": parts,
    }


def setup_of(link: Link, site: Site) -> dict[str, Any]:
    """What the script needs to know that never changes."""
    network, task = site.network, link.task
    explorers = {"blockExplorerUrls": ["https://arbiscan.io"]} if network.is_live else {}
    return {
        "act": f"/w/{link.token}" if link.is_open else None,
        "watch": f"/r/{link.watch_token}",
        "button": task.button,
        "addsUp": task.adds_up,
        "needsWallet": task.needs_wallet,
        "readsThroughWallet": task.wallet_rpc is not None,
        "builtInWallet": bool(site.built_in_wallet),
        "chain": {
            "chainId": hex(network.chain_id),
            "chainName": network.name,
            "nativeCurrency": {"name": "Ether", "symbol": "ETH", "decimals": 18},
            "rpcUrls": [site.wallet_rpc_url] if site.wallet_rpc_url else [],
            **explorers,
        },
    }
