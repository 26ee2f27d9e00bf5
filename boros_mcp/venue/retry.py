"""The one loop that tries a failed request again."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable


async def retried[T, E: Exception](
    attempt: Callable[[], Awaitable[T]], failure: type[E], pause_after: Callable[[E], float | None]
) -> T:
    """`pause_after` gives the seconds until the next attempt, or None to raise the failure."""
    while True:
        try:
            return await attempt()
        except failure as error:
            if (pause := pause_after(error)) is None:
                raise
        await asyncio.sleep(pause)


def pausing[E: Exception](
    pauses: Iterable[float], may_pass: Callable[[E], bool] = lambda _: True
) -> Callable[[E], float | None]:
    """Each of `pauses` in turn, for as long as the failures are such as may pass."""
    left = iter(pauses)
    return lambda error: next(left, None) if may_pass(error) else None
