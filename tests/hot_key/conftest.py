import pytest

from tests.faults.conftest import children  # noqa: F401
from tests.support.guarded import guarded
from tests.support.trading import impatient  # noqa: F401


@pytest.fixture
async def sandbox(sandbox, impatient):  # noqa: F811
    """A guarded account. Mark the test as a newcomer's."""
    return await guarded(sandbox)
