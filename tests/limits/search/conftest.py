import pytest

from tests.limits.search.game import Game


@pytest.fixture
async def game(sandbox, connect):
    async with Game(sandbox, connect).opened() as game:
        yield game
