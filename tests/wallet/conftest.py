import pytest

from tests.support.browser import _chromium, _wallet_host, browser  # noqa: F401
from tests.support.real_wallets import _metamask_host, metamask  # noqa: F401


@pytest.fixture
async def plain(connect):
    """A server whose pages, as on Arbitrum One, have no built-in wallet."""
    return await connect(BOROS_SANDBOX_WALLET=None)


@pytest.fixture
async def wallet(browser):  # noqa: F811
    return await browser.wallet()
