"""The local API holds keys and tokens to the rules that Boros publishes."""

import time
from functools import partial

import jwt
import pytest

from boros_mcp.agent.key import AgentKey
from boros_mcp.execution.signer import sign_key_action
from boros_mcp.venue.api.client import ApiRefused
from boros_mcp.venue.api.keys import KeyService
from tests.support.stops import issue_api_key


@pytest.fixture
async def api(client):
    return (await client.backend.app()).venue.api


async def status(sandbox, token):
    return (
        await sandbox.request("GET", "/v1/stop-orders", headers={"x-pendle-auth": token})
    ).status


async def test_a_wallet_has_six_keys_at_most(sandbox, api):
    for _ in range(6):
        await issue_api_key(sandbox, api)

    with pytest.raises(ApiRefused) as refusal:
        await issue_api_key(sandbox, api)

    assert refusal.value.status == 422


async def test_only_an_approved_agent_signs_for_keys(sandbox, api):
    stranger = AgentKey(sandbox.owner.address)

    def service(key, agent):
        return KeyService(api, agent, partial(sign_key_action, key, sandbox.network))

    await service(sandbox.key, sandbox.agent).create("ours", 1)
    for agent in (stranger.identity.agent, sandbox.agent):
        with pytest.raises(ApiRefused, match="401"):
            await service(stranger, agent).create("theirs", 1)

    (listed,) = await service(sandbox.key, sandbox.agent).listed()
    assert (listed.name, listed.created_by_agent) == ("ours", sandbox.agent)


async def test_a_token_serves_one_request_to_one_path(sandbox, api):
    key = await issue_api_key(sandbox, api)
    token = key.token("GET", "/apis/v1/stop-orders")

    assert [await status(sandbox, token) for _ in range(2)] == [200, 401]
    assert await status(sandbox, key.token("GET", "/v1/stop-orders")) == 401
    assert await status(sandbox, "") == 401


@pytest.mark.parametrize(
    "change",
    [
        lambda now: {"aud": ["pendle-open-api"]},
        lambda now: {"iss": "other"},
        lambda now: {"sub": "pdk_0000000000000000"},
        lambda now: {"nbf": now - 1, "exp": now + 120},
        lambda now: {"nbf": now - 60, "exp": now - 1},
    ],
)
async def test_a_token_with_a_wrong_claim_is_refused(sandbox, api, change):
    key = await issue_api_key(sandbox, api)
    claims = jwt.decode(
        key.token("GET", "/apis/v1/stop-orders"), options={"verify_signature": False}
    )

    def signed(claims):
        return jwt.encode(
            claims, jwt.Key.load(key.private_key, "EdDSA"), headers={"kid": key.key_id}
        )

    assert await status(sandbox, signed(claims | change(int(time.time())))) == 401
    assert await status(sandbox, signed(claims)) == 200
