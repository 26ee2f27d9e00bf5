from boros_mcp.protocol.units import WAD, health_number
from boros_mcp.wallet.screen import health_text


def test_health_never_reads_1_for_an_account_that_can_be_liquidated():
    assert (health_text(WAD - 1), health_number(WAD - 1)) == ("0.99", 0.9999)
    assert (health_text(WAD), health_number(WAD)) == ("1.00", 1)
