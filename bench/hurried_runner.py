"""`boros-mcp run` with no wait between passes. SIGUSR1 prints how many objects it holds."""

import gc
import signal
import sys

from boros_mcp.cli.main import main
from boros_mcp.rules import duty


def _count(*_: object) -> None:
    gc.collect()
    print(sys.getallocatedblocks(), flush=True)


signal.signal(signal.SIGUSR1, _count)
duty.POLL_SECONDS, duty._PASSES_A_SECOND = 0.001, 1000
sys.argv.insert(1, "run")
main()
