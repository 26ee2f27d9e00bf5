from boros_mcp.protocol.units import WAD, cents_text, health_number, health_text, usd_text


def test_health_never_reads_1_for_an_account_that_can_be_liquidated():
    assert (health_text(WAD - 1), health_number(WAD - 1)) == ("0.99", 0.9999)
    assert (health_text(WAD), health_number(WAD)) == ("1.00", 1)


def test_a_loss_has_its_sign_before_the_dollar():
    assert (usd_text(-1500 * WAD), cents_text(-1500 * WAD)) == ("-$1,500", "-$1,500.00")
