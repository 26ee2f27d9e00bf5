"""Opens a link in the owner's browser."""

import os
import subprocess
import sys
import threading
from contextlib import suppress


def launch(url: str) -> None:
    """In a child with no streams of ours, because a launcher's output would corrupt MCP's."""
    # Without TERM, no text-mode browser is chosen. The browser has no use for our secrets.
    hidden = ("TERM", "BOROS_", "ARBITRUM_RPC")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(hidden)}

    def run() -> None:
        with suppress(OSError):
            subprocess.run(
                [sys.executable, "-I", "-m", "webbrowser", "-t", url],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                start_new_session=True,
                check=False,
            )

    threading.Thread(target=run, daemon=True).start()
