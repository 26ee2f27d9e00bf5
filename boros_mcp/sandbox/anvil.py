"""Runs anvil, the local chain, for as long as a `async with` block lasts."""

import asyncio
import json
import re
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from boros_mcp.protocol.network import ARBITRUM_ONE
from boros_mcp.sandbox.npm import ToolUnavailable, npm_package, search_path

ANVIL_PACKAGE = "@foundry-rs/anvil@1.7.1"
SANDBOX_CHAIN_ID = 31337
BLOCK_GAS_LIMIT = 10**10
# EIP-2935's contract stores a hash with each block, which slows anvil. Boros does not read it.
BLOCK_HASHES = "0x0000f90827f1c53a10cb7a02335b175320002935"

_START_TIMEOUT_SECONDS = 120

# Stands between us and anvil. Its standard input closes however we end, even by SIGKILL, and
# it then stops anvil.
_WATCHDOG = """
import os, signal, subprocess, sys, threading
anvil = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
signal.signal(signal.SIGTERM, lambda *_: anvil.terminate())
def stop_when_orphaned():
    os.read(0, 1)
    anvil.terminate()
    threading.Event().wait(30)
    anvil.kill()
threading.Thread(target=stop_when_orphaned, daemon=True).start()
sys.exit(anvil.wait())
"""


def anvil_binary() -> Path:
    """anvil from PATH, or else the binary inside npm's package for this platform."""
    if on_path := shutil.which("anvil", path=search_path()):
        return Path(on_path)
    for binary in npm_package(ANVIL_PACKAGE).parent.glob("anvil-*/bin/anvil*"):
        return binary
    raise ToolUnavailable("npm has no anvil for this platform. Install Foundry and retry.")


@asynccontextmanager
async def run_anvil(
    *,
    chain_id: int = SANDBOX_CHAIN_ID,
    timestamp: int | None = None,
    state: dict[str, Any] | None = None,
    fork_url: str | None = None,
    port: int = 0,
) -> AsyncIterator[str]:
    """Starts anvil on loopback and yields its URL. Each transaction is mined at once.

    `timestamp` is the genesis block's. `state` is a chain as anvil dumps it, and is emptied to
    free its memory. Gas is free, and port 0 takes any free port.
    """
    if chain_id == ARBITRUM_ONE.chain_id:
        raise ValueError("A sandbox must not use chain id 42161: its signatures would be real.")
    options = {
        "--host": "127.0.0.1",
        "--port": port,
        "--chain-id": chain_id,
        "--gas-limit": BLOCK_GAS_LIMIT,
        "--block-base-fee-per-gas": 0,
        "--order": "fifo",
        # Left to itself, anvil would go on from the wall clock, not the last block.
        "--timestamp": int(state["block"]["timestamp"], 16) if state else timestamp,
        "--fork-url": fork_url,
    }
    command = [
        str(await asyncio.to_thread(anvil_binary)),
        "--disable-code-size-limit",
        # The accounts are unlocked, so no web page may reach them.
        "--no-cors",
        # Older states would be written to disk, which makes each block several times slower.
        # Each one in memory is a whole copy.
        "--prune-history=64",
        *(f"{name}={value}" for name, value in options.items() if value is not None),
    ]
    with tempfile.TemporaryDirectory(prefix="boros-anvil-") as folder:
        log, state_file = Path(folder) / "log", Path(folder) / "state.json"
        if state:
            state_file.write_text(json.dumps(state))
            state.clear()
            command.append(f"--load-state={state_file}")
        with log.open("wb") as output:
            watchdog = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", "-c", _WATCHDOG, *command),
                f"--cache-path={folder}",
                stdin=asyncio.subprocess.PIPE,
                stdout=output,
                stderr=output,
                # Ctrl-C must reach us first, so that we stop things in order.
                start_new_session=True,
            )
        try:
            url = await _listening_url(watchdog, log)
            state_file.unlink(missing_ok=True)
            await _stop_logging(url)
            yield url
        finally:
            assert watchdog.stdin is not None
            watchdog.stdin.close()
            await watchdog.wait()


class Anvil:
    """An anvil that can be restarted on another state, at the same URL."""

    def __init__(self, **options: Any) -> None:
        """The `options` are those of `run_anvil`."""
        self.url = ""
        self._options = options
        self._running = AsyncExitStack()

    async def restart(self, state: dict[str, Any] | None = None) -> None:
        await self.stop()
        started = run_anvil(state=state, port=urlsplit(self.url).port or 0, **self._options)
        self.url = await self._running.enter_async_context(started)

    async def stop(self) -> None:
        await self._running.aclose()


async def _listening_url(watchdog: asyncio.subprocess.Process, log: Path) -> str:
    deadline = asyncio.get_running_loop().time() + _START_TIMEOUT_SECONDS
    while watchdog.returncode is None and asyncio.get_running_loop().time() < deadline:
        if found := re.search(rb"Listening on (127\.0\.0\.1:\d+)\s", log.read_bytes()):
            return f"http://{found[1].decode()}"
        await asyncio.sleep(0.02)
    raise ToolUnavailable(f"anvil did not start.\n{log.read_text(errors='replace')[-2000:]}")


async def _stop_logging(url: str) -> None:
    """anvil logs every request, which would fill the disk of a persistent sandbox."""
    request = {"jsonrpc": "2.0", "id": 1, "method": "anvil_setLoggingEnabled", "params": [False]}
    async with aiohttp.ClientSession() as session, session.post(url, json=request) as response:
        response.raise_for_status()
