"""The options that every command shares, and the settings that they add up to."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from boros_mcp.settings import Settings

_CHOSEN = "boros_mcp.options"


def _remember(ctx: click.Context, option: click.Parameter, value: Any) -> None:
    # An unset shell variable after --profile must not mean the default account.
    if value == "":
        raise click.BadParameter("it is empty.")
    if value:
        ctx.meta.setdefault(_CHOSEN, {})[option.name] = value


def _shared[Command: Callable[..., Any]](
    *names: str, **attributes: Any
) -> Callable[[Command], Command]:
    """An option that means the same before and after a command's name."""
    return click.option(*names, expose_value=False, callback=_remember, **attributes)


def json_option[Command: Callable[..., Any]](command: Command) -> Command:
    return _shared("--json", is_flag=True, help="Print one JSON envelope, for programs.")(command)


def server_options[Command: Callable[..., Any]](command: Command) -> Command:
    for option in (
        _shared(
            "--toolset",
            type=click.Choice(["core", "full"], case_sensitive=False),
            help="core has at most 40 tools.",
        ),
        _shared("--modules", metavar="LIST", help="Only these modules, such as market,account."),
        _shared("--profile", metavar="NAME", help="A separate key, limits and journal."),
        _shared("--read-only", is_flag=True, help="Sign nothing."),
        _shared("--sandbox", is_flag=True, help="Paper-trade on a local chain."),
    ):
        command = option(command)
    return command


def wants_json() -> bool:
    return "json" in _chosen()


def expect_json(ctx: click.Context) -> None:
    """Lets a mistake that is found before --json is parsed be reported as JSON too."""
    ctx.meta.setdefault(_CHOSEN, {})["json"] = True


def load_settings() -> Settings:
    """The environment, overridden by the options on the command line."""
    from boros_mcp.settings import Settings

    return Settings.load(**{name: value for name, value in _chosen().items() if name != "json"})


def _chosen() -> dict[str, Any]:
    return dict(click.get_current_context().meta.get(_CHOSEN, {}))
