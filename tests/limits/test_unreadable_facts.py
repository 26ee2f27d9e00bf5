"""What the limits keep in the journal can stop new risk when it is unreadable, but no way out."""

import pytest

from tests.support.stops import give_api_key
from tests.support.trading import close, impatient, market

pytestmark = pytest.mark.usefixtures(impatient.__name__)
FACTS = ("knownStops", "positionsSeen", "restingCloses", "marketsBeyondCross", "price highs")


async def test_unreadable_facts_stop_new_risk_but_no_way_out(client, sandbox):
    await give_api_key(sandbox, client)
    await client.call("place_order", market("10"))
    profile = (await client.backend.app()).profile
    owner = profile.keystore.owner()

    def damage():
        for fact in (*FACTS, f"gas:{owner}", f"values:{owner.lower()}"):
            profile.journal.set_fact(fact, {"live": 1, "1": 1})

    damage()
    await client.call("close_position", close(size="1"))
    damage()
    await client.call("place_stop_order", {"marketId": 1, "type": "stop_loss", "stopApr": 0.07})
    refused = await client.fail("place_order", market())
    damage()
    await client.call("close_position", close())

    assert (refused["code"], await sandbox.position(1)) == ("REDUCE_ONLY", 0)
