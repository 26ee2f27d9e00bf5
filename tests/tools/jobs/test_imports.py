"""A read that signs nothing starts without the code that keeps keys."""

import subprocess
import sys


def test_assess_risk_loads_without_the_keystore():
    script = (
        "import sys; from boros_mcp.tools.framework.definition import load; "
        "load('assess_risk'); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "boros_mcp.strategies.account_risk" in loaded
    assert "boros_mcp.agent.keystore" not in loaded
