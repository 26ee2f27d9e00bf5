"""`boros-mcp demo`."""

import re

from tests.support.client import run_cli
from tests.support.processes import all_end

JOB = """get_markets setup_agent deposit pay_gas place_order confirm_action place_order
cancel_orders get_positions explain_pnl close_position place_order get_events
get_portfolio_summary withdraw revoke_agent"""


async def test_the_demo_does_the_whole_job_whatever_the_users_settings(tmp_path):
    home = tmp_path / "home"

    variables = {"BOROS_HOME": str(home), "BOROS_READ_ONLY": "1", "BOROS_TEST_FRESH": "1"}
    run = await run_cli(variables, "demo")

    assert (run.code, run.stderr) == (0, ""), run.stdout
    assert re.findall(r"^> (\w+)\(", run.stdout, re.MULTILINE) == JOB.split()
    assert run.stdout.count("succeeded") == 10
    # Nine periods at 30% on 20 YU bought near 8%, less the spread, the fees and $2 of gas.
    assert 0.01 < float(re.search(r"changed by (\S+) WETH", run.stdout)[1]) < 0.036
    assert "nrealised" in run.stdout.partition("> explain_pnl")[2].partition("> close")[0]
    night = run.stdout.partition("No client is connected")[2].partition("> get_portfolio")[0]
    assert re.search(r"stop.loss.*fired", night.partition("> get_events")[2], re.DOTALL)
    assert not home.exists()
    await all_end(home)
