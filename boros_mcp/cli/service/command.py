"""`boros-mcp service`: install, remove and look at the runner that outlives every chat."""

import asyncio
import json
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

import click
from filelock import FileLock

from boros_mcp.agent.lease import Abilities, Lease
from boros_mcp.cli import run
from boros_mcp.cli.clients.launch import registration_name, stable_command
from boros_mcp.cli.options import json_option, load_settings, server_options, wants_json
from boros_mcp.cli.output import print_json
from boros_mcp.cli.service.managers import STOP_SECONDS, manager
from boros_mcp.files import may_exist, write_atomically
from boros_mcp.protocol.errors import BorosError
from boros_mcp.sandbox.joining import on_chosen_network
from boros_mcp.settings import Settings
from boros_mcp.store.lock import is_held
from boros_mcp.wiring import App

# A service inherits nothing from the shell. PATH is for the sandbox, which needs npm.
_CARRIED = ("BOROS_", "ARBITRUM_RPC", "SSL_CERT_", "XDG_CACHE_HOME", "PATH")
_PASSWORD = "BOROS_KEY_PASSWORD"
_START_SECONDS = 60

logger = logging.getLogger(__name__)


class _Service:
    """Its files. Their names tell a paper account and each profile apart."""

    def __init__(self, variables: Path) -> None:
        self.name, self.variables = variables.stem, variables
        self.log = variables.with_suffix(".log")
        self.lock = variables.with_suffix(".lock")

    @classmethod
    def of(cls, settings: Settings) -> _Service:
        return cls(settings.home / "services" / f"{registration_name(settings)}.json")

    def is_running(self) -> bool:
        return is_held(self.lock)

    def stop(self) -> None:
        """It ends when its file is gone. Windows's scheduler could only kill it, orders and all."""
        self.variables.unlink(missing_ok=True)
        _wait_until(lambda: not self.is_running(), STOP_SECONDS)


@click.group("service")
def command() -> None:
    """Keep the rules running under systemd, launchd or Windows's Task Scheduler."""


@command.command()
@click.option(
    "--keep-password",
    is_flag=True,
    help=f"Store {_PASSWORD} beside the key, so that your own files are enough to open it.",
)
@server_options
def install(keep_password: bool) -> None:
    """Start the runner now and after every restart, with this shell's variables."""
    settings = load_settings()
    if settings.read_only:
        raise BorosError("READ_ONLY", "A read-only process runs no rules.", hint="Leave it off.")
    if not keep_password:
        settings = settings.model_copy(update={"key_password": None})
    asyncio.run(_install(settings))


async def _install(settings: Settings) -> None:
    service, system = _Service.of(settings), manager()
    async with on_chosen_network(settings) as there, App(there) as app:
        await _require_open_key(app)
        await asyncio.to_thread(service.stop)
        write_atomically(service.variables, json.dumps(_variables(settings), indent=2).encode())
        program = stable_command()
        if (windowless := Path(sys.executable).with_name("pythonw.exe")).exists():
            program = [str(windowless), "-P", "-m", "boros_mcp"]
        try:
            when = system.install(
                service.name, [*program, "service", "start", str(service.variables)]
            )
        except BorosError:
            service.variables.unlink()
            with suppress(BorosError):  # Or the next login would start it, to fail for ever.
                system.remove(service.name)
            raise
        click.echo(f'Installed "{service.name}" under {system.title}. {when}')
        await asyncio.to_thread(
            _wait_until, lambda: service.is_running() and bool(_staying(there)), _START_SECONDS
        )
        _report(service, there)


async def _require_open_key(app: App) -> None:
    if app.profile.keystore.protection() == "password" and not app.settings.key_password:
        raise BorosError(
            "AGENT_LOCKED",
            "The agent key has a password, and a service has nobody to ask. Nothing was installed.",
            hint=f"Set {_PASSWORD} and add --keep-password, which stores it in a file that only "
            "you can read. Or leave `boros-mcp run` open in a terminal.",
        )
    await app.profile.keystore.key()


def _variables(settings: Settings) -> dict[str, str]:
    left_out = {
        "BOROS_HTTP_TOKEN",
        "BOROS_MODULES",
        *([] if settings.key_password else [_PASSWORD]),
    }
    carried = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_CARRIED) or name.upper().endswith("_PROXY")
        if name not in left_out
    }
    account = {"BOROS_PROFILE": settings.profile, "BOROS_SANDBOX": str(settings.sandbox)}
    return carried | account | {"BOROS_HOME": str(settings.home), "BOROS_NO_BROWSER": "1"}


@command.command()
@server_options
def remove() -> None:
    """Stop the service, and delete the variables that it kept. The rules themselves stay."""
    service = _Service.of(load_settings())
    was_installed = may_exist(service.variables)
    service.stop()
    manager().remove(service.name)
    click.echo(
        f'Removed "{service.name}". Rules now run only while a client or `boros-mcp run` is open.'
        if was_installed
        else f'"{service.name}" was not installed.'
    )


@command.command()
@server_options
@json_option
def status() -> None:
    """Say whether the service runs, and can trade. Exits 0 only if both hold."""

    async def look(settings: Settings) -> None:
        async with on_chosen_network(settings) as there:
            _report(_Service.of(settings), there)

    asyncio.run(look(load_settings()))


def _staying(settings: Settings) -> list[Abilities]:
    return [each for each in Lease(settings.profile_dir).willing() if each.stays]


def _report(service: _Service, settings: Settings) -> None:
    runners, name = _staying(settings), f'"{service.name}"'
    if not may_exist(service.variables):
        hint = "Install it with `boros-mcp service install`."
        raise BorosError("SERVICE_STOPPED", f"{name} is not installed.", hint=hint)
    if not (service.is_running() and runners):
        hint = f"Its log is {service.log}. `boros-mcp service install` starts it afresh."
        raise BorosError("SERVICE_STOPPED", f"{name} is installed, but not running.", hint=hint)
    if not any(each.signs for each in runners):
        message = f"{name} is running, but cannot open the agent key, so no rule can trade."
        raise BorosError("AGENT_LOCKED", message, hint=f"Its log is {service.log}.")
    notifies = any(each.notifies for each in runners)
    if wants_json():
        facts = {"name": service.name, "notifies": notifies, "log": str(service.log)}
        print_json({"ok": True, "data": facts})
        return
    click.echo(f"{name} is running, and can trade. Its log is {service.log}.")
    if not notifies:
        click.echo("It sends you no messages. Set BOROS_NOTIFY, and install it again.")


@command.command(hidden=True)
@click.argument("variables", type=click.Path(path_type=Path))
@click.pass_context
def start(ctx: click.Context, variables: Path) -> None:
    """What the service manager runs."""
    service = _Service(variables)
    log = RotatingFileHandler(service.log, maxBytes=2**20, backupCount=2, encoding="utf-8")
    logging.basicConfig(handlers=[log], format="%(asctime)s %(levelname)s %(message)s")

    def end_with_the_file() -> None:
        while may_exist(variables):
            time.sleep(1)
        signal.raise_signal(signal.SIGINT)

    try:
        with FileLock(service.lock, timeout=5, mode=0o600):
            os.environ.update(json.loads(variables.read_bytes()))
            threading.Thread(target=end_with_the_file, daemon=True).start()
            ctx.invoke(run.command)
    except (BorosError, OSError) as error:
        logger.error("The service could not start. %s", error)
        ctx.exit(1)
    except Exception:  # launchd and the Task Scheduler keep no stderr.
        logger.exception("The service has crashed.")
        raise


def _wait_until(holds: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.2)
