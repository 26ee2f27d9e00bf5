"""Stop orders as Boros holds them, and API keys that the owner's wallet has signed for."""

import secrets
import time

from boros_mcp.protocol.ids import to_hex
from boros_mcp.protocol.stops import api_key_message
from boros_mcp.sandbox.api.stop_book import StopBook
from boros_mcp.venue.api.keys import ApiKey


def stops_at_boros(sandbox) -> dict[str, str]:
    """By order id, its status."""
    return {id_: stop.status.word for id_, stop in sandbox.ctx.state(StopBook).orders.items()}


async def issue_api_key(sandbox, api):
    owner, now, nonce = sandbox.owner.address, int(time.time() * 1000), secrets.token_bytes(32)
    message = api_key_message(sandbox.network, owner, "create", "", now, nonce)
    signature = await sandbox.ctx.rpc.call("eth_signTypedData_v4", owner, message.to_json())
    body = {"root": owner, "timestamp": now, "nonce": to_hex(nonce), "signature": signature}
    answer = await api.post("api-keys", body | {"name": secrets.token_hex(4)}, cost=1)
    return ApiKey.model_validate(answer)


async def give_api_key(sandbox, client):
    """As one that the profile has had for long."""
    app = await client.backend.app()
    key = await issue_api_key(sandbox, app.venue.api)
    await app.api_keys.keep(sandbox.owner.address, key, created=0)
    return key


async def place_stop(sandbox, client, stop):
    await give_api_key(sandbox, client)
    assert (await client.call("place_stop_order", stop))["status"] == "succeeded"
