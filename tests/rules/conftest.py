import pytest

from boros_mcp.rules.kinds import KINDS
from tests.rules.kinds import Buyer


@pytest.fixture(autouse=True)
def _buyer(monkeypatch):
    monkeypatch.setitem(KINDS, Buyer.name, Buyer)
