"""What a swap earns. Rates are yearly, and so are both fees: they scale with time."""

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import WAD, YEAR, Cash, Rate, Size


def accrued(size: Size, rate: Rate, seconds: int) -> Cash:
    """What a yearly rate on a size comes to over a time."""
    return Cash(size * rate * seconds // (WAD * YEAR))


def break_even(side: Side, rate: Rate, fee_rate: Rate, settle_fee_rate: Rate) -> Rate:
    """The mean funding at which a swap held to maturity makes nothing.

    It is also the all-in fixed rate that a long pays or a short receives.
    """
    return Rate(rate + side.sign * (fee_rate + settle_fee_rate))


def break_even_exit(
    side: Side,
    rate: Rate,
    mean_funding: Rate,
    fee_rate: Rate,
    settle_fee_rate: Rate,
    seconds: int,
    held: int,
) -> Rate:
    """The rate at which closing after `held` of the `seconds` to maturity makes nothing."""
    left = seconds - held
    cost = fee_rate * (seconds + left) + settle_fee_rate * held
    return Rate(rate + (side.sign * cost - (mean_funding - rate) * held) // left)


def forward_rate(near_rate: Rate, near_seconds: int, far_rate: Rate, far_seconds: int) -> Rate:
    """The rate that two maturities imply for the time between them."""
    return Rate((far_rate * far_seconds - near_rate * near_seconds) // (far_seconds - near_seconds))
