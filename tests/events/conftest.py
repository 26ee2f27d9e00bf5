import pytest

from boros_mcp.events import notifier
from tests.support.browser import _chromium, _wallet_host, browser  # noqa: F401
from tests.support.receiver import receiving


@pytest.fixture
async def receiver(monkeypatch):
    monkeypatch.setattr(notifier, "LOOK_SECONDS", 0.05)
    async with receiving() as receiver:
        yield receiver
