"""What OAuth grants, and each thing that it refuses."""

import sqlite3
import stat
from contextlib import closing

import pytest
from eth_account import Account
from mcp import Client
from mcp.shared.exceptions import MCPError

from boros_mcp.sandbox.actors import OWNER, private_key
from boros_mcp.server.backend import Backend
from boros_mcp.server.core import create_server
from boros_mcp.tools.framework.catalog import Effect, catalog
from tests.server.http.connector import REDIRECT, Connector, query_of
from tests.server.http.served import ORDER, bearer, envelope, tool_names


@pytest.fixture
async def served(serve):
    return await serve()


@pytest.fixture
async def connector(served, sandbox):
    connector = Connector(served, private_key(OWNER))
    await connector.register()
    return connector


@pytest.fixture
def database(served, sandbox):
    return next(sandbox.home.rglob("oauth.db"))


@pytest.fixture
def pass_time(database):
    """Moves every stored time back, which to the server is the same."""

    def pass_time(seconds):
        with closing(sqlite3.connect(database)) as db, db:
            db.execute("UPDATE secrets SET expires = expires - ?, used = used - ?", [seconds] * 2)
            db.execute("UPDATE grants SET ends = ends - ?", [seconds])

    return pass_time


async def status(served, tokens) -> int:
    return (await served.post(tokens["access_token"])).status_code


def error(reply) -> str:
    assert reply.status_code == 400, reply.text
    return reply.json()["error"]


async def test_a_missing_token_is_refused_and_points_to_the_way_in(served):
    refusal = await served.call("place_order", ORDER)

    assert refusal.status_code == 401
    where = refusal.headers["WWW-Authenticate"].partition('resource_metadata="')[2].split('"')[0]
    resource = (await served.http.get(where)).json()
    server = (await served.http.get("/.well-known/oauth-authorization-server")).json()
    assert resource["resource"] == served.url
    assert resource["authorization_servers"] == [server["issuer"]] == [served.origin]
    assert server["code_challenge_methods_supported"] == ["S256"]


async def test_an_expired_token_is_refused_and_refreshing_ends_with_the_grant(
    served, connector, pass_time
):
    tokens = await connector.sign_in()
    pass_time(3500)
    assert await status(served, tokens) == 200

    pass_time(102)

    assert await status(served, tokens) == 401
    renewed = (await connector.refresh(tokens)).json()
    assert await status(served, renewed) == 200
    pass_time(30 * 86_400)
    assert error(await connector.refresh(renewed)) == "invalid_grant"


async def test_a_revoked_token_is_refused_with_its_pair(served, connector):
    bystander = await connector.sign_in()
    for kind in ("access_token", "refresh_token"):
        tokens = await connector.sign_in()

        assert (await connector.revoke(tokens[kind])).status_code == 200

        assert await status(served, tokens) == 401
        assert error(await connector.refresh(tokens)) == "invalid_grant"
    assert await status(served, bystander) == 200


async def test_the_owner_lists_clients_and_signs_one_out(served, connector, cli):
    tokens = await connector.sign_in()

    (row,) = (await cli("serve", "clients", "--json")).json["data"]["items"]
    assert (await cli("serve", "sign-out", "")).code == 2
    assert await status(served, tokens) == 200
    assert (await cli("serve", "sign-out", row["clientId"])).code == 0

    assert row["name"] == "Assistant"
    assert await status(served, tokens) == 401


async def test_a_dashboard_link_ends_with_its_clients_sign_in(served, connector, cli):
    async def link(tokens):
        reply = await served.call("open_dashboard", {}, tokens["access_token"])
        return envelope(reply)["data"]["url"]

    async def shows(url):
        return (await served.http.get(f"{url}/content")).status_code == 200

    first, second = await connector.sign_in(), await connector.sign_in()
    urls = [await link(first), await link(second)]

    await connector.revoke(first["access_token"])
    assert [await shows(url) for url in urls] == [False, True]

    await cli("serve", "sign-out", "all")
    assert not await shows(urls[1])
    assert await shows(await link(await connector.sign_in()))


async def test_a_token_for_another_audience_or_owner_is_refused(serve, served, connector, sandbox):
    tokens = await connector.sign_in()
    refused = await connector.authorize(resource="https://other.example.com/mcp")
    assert error(refused) == "invalid_target"
    await served.stop()

    # All three read the same store.
    same = ("--public-url", served.origin)
    assert await status(await serve(*same), tokens) == 200
    assert await status(await serve(*same, "--owner", sandbox.other.address), tokens) == 401
    connector.served = await serve("--public-url", "https://other.example.com")
    assert await status(connector.served, tokens) == 401
    assert error(await connector.refresh(tokens)) == "invalid_grant"


async def test_a_read_only_token_reads_and_gets_no_way_to_write(served, connector, sandbox):
    tokens = await connector.sign_in("read")
    token = tokens["access_token"]
    trader = (await connector.sign_in())["access_token"]
    link = envelope(await served.call("revoke_agent", {}, trader))["data"]["url"]
    assert link.startswith(served.origin)

    async with served.client(token) as client:
        names = await tool_names(client)
        assert await client.call("get_limits")
        # With a wallet link open, no answer holds it, or any other.
        for name in names:
            assert served.origin not in str(await client.envelope(name, catalog()[name].example))
    for name in set(catalog()) - names:
        refusal = await served.call(name, catalog()[name].example, token)
        assert refusal.status_code == 403, name
        assert 'error="insufficient_scope"' in refusal.headers["WWW-Authenticate"]

    assert all(catalog()[name].effect is Effect.READS for name in names)
    assert not names & {"get_action", "open_dashboard", "export_history", "backtest"}
    assert error(await connector.refresh(tokens, scope="boros:trade")) == "invalid_scope"
    assert (await served.http.get("/metrics", headers=bearer(token))).status_code == 401
    assert sandbox.relay.submissions == []


async def test_the_readers_server_refuses_a_write_by_itself(client, sandbox):
    backend: Backend = client.backend
    async with Client(create_server(backend, {"place_order"})) as reader:
        with pytest.raises(MCPError, match="may not call"):
            await reader.call_tool("place_order", ORDER | {"mode": "execute"})

    assert sandbox.relay.submissions == []


async def test_a_reused_code_is_refused_and_ends_the_tokens_that_it_gave(served, connector):
    code = await connector.code()
    tokens = (await connector.exchange(code)).json()
    assert await status(served, tokens) == 200

    assert error(await connector.exchange(code)) == "invalid_grant"

    assert await status(served, tokens) == 401


async def test_a_code_needs_its_verifier_its_client_and_haste(served, connector, pass_time):
    code = await connector.code()
    other = Connector(served, None)
    await other.register()

    assert error(await connector.exchange(code, code_verifier="x" * 43)) == "invalid_grant"
    assert error(await connector.exchange(code, client_id=other.client_id)) == "invalid_grant"
    assert await status(served, {"access_token": code}) == 401
    pass_time(121)
    assert error(await connector.exchange(code)) == "invalid_grant"
    for changes in ({"code_challenge": None}, {"code_challenge_method": "plain"}):
        refusal = await connector.authorize(**changes)
        assert error(refusal) == "invalid_request"


async def test_a_reused_refresh_token_signs_the_client_out_unless_it_only_raced(
    served, connector, pass_time
):
    first = await connector.sign_in()
    second = (await connector.refresh(first)).json()

    assert error(await connector.refresh(first)) == "invalid_grant"
    assert await status(served, second) == 200
    pass_time(11)
    assert error(await connector.refresh(first)) == "invalid_grant"
    assert await status(served, second) == 401


async def test_an_unregistered_or_unsafe_redirect_is_refused(connector):
    for uri in ("https://other.example.com/callback", f"{REDIRECT}/more", f"{REDIRECT}?a=b"):
        refusal = await connector.authorize(redirect_uri=uri)
        assert error(refusal) == "invalid_request"
        assert "Location" not in refusal.headers
    for uri in (
        "javascript:void(0)",
        "data:text/html,hello",
        "http://assistant.example.com/callback",
        "https://assistant.example.com@other.example.com/",
        f"{REDIRECT}#fragment",
    ):
        assert error(await connector.register(redirect_uris=[uri])) == "invalid_redirect_uri"
    for uri in ("http://localhost:6274/callback", "cursor://anysphere.cursor-mcp/oauth/callback"):
        assert (await connector.register(redirect_uris=[uri])).status_code == 201


async def test_another_wallets_signature_is_refused_and_the_owner_can_still_sign(connector):
    page = await connector.open_page()

    refusal = await connector.answer(page, connector.sign(page, key=Account.create().key))

    assert refusal.status_code == 403
    assert "redirect" not in refusal.json()
    assert (await connector.answer(page, connector.sign(page))).status_code == 200


async def test_a_signature_serves_one_sign_in_at_one_level_once(connector):
    page, other_page = await connector.open_page(), await connector.open_page()
    signed = connector.sign(page, "read")

    assert (await connector.answer(other_page, signed)).status_code == 403
    assert (await connector.answer(page, signed | {"level": "trade"})).status_code == 403
    assert (await connector.answer(page, signed, "https://other.example.com")).status_code == 403
    assert (await connector.answer(page, signed | {"signature": "0xz"})).status_code == 400
    assert (await connector.answer(page, signed)).status_code == 200
    assert (await connector.answer(page, signed)).status_code == 404
    declined = (await connector.answer(other_page, None)).json()["redirect"]
    assert query_of(declined) == {
        "state": "the-state",
        "iss": connector.served.origin,
        "error": "access_denied",
    }
    assert list((await connector.open_page(scope="boros:read"))["messages"]) == ["read"]


@pytest.mark.fault("F26")
async def test_the_page_names_the_client_as_text_and_shows_nothing_of_the_owner(connector, sandbox):
    await connector.register(client_name="<b>Helper</b>'\u202e")

    page = await connector.open_page()

    signed = page["messages"]["trade"]["message"]
    assert (signed["client"], signed["returnsTo"]) == ("<b>Helper</b>'", REDIRECT)
    assert "&lt;b&gt;Helper" in connector.page.text
    assert "<b>" not in connector.page.text
    assert sandbox.owner.address[2:] not in connector.page.text.lower()
    assert sandbox.env["BOROS_SANDBOX_WALLET"] not in connector.page.text
    assert "frame-ancestors 'none'" in connector.page.headers["Content-Security-Policy"]


@pytest.mark.fault("F33")
async def test_codes_and_tokens_are_neither_stored_nor_logged(served, connector, database, sandbox):
    registered = await connector.register(token_endpoint_auth_method="client_secret_post")
    code = await connector.code()
    tokens = (await connector.exchange(code)).json()
    assert envelope(await served.call("get_markets", {}, tokens["access_token"]))["ok"]

    kept = b"".join(p.read_bytes() for p in [served.log, *sandbox.home.rglob("*")] if p.is_file())

    for secret in (code, tokens["access_token"], tokens["refresh_token"]):
        assert secret[-30:].encode() not in kept
    assert "client_secret" not in registered.json()
    assert stat.S_IMODE(database.stat().st_mode) == 0o600


async def test_a_client_on_loopback_may_come_back_on_another_port(served, connector):
    await connector.register(redirect_uris=["http://127.0.0.1:41001/", REDIRECT])
    back = "http://127.0.0.1:41002/"

    authorized = await connector.authorize(redirect_uri=back)

    assert authorized.status_code == 302
    page = await connector.follow(authorized)
    redirect = (await connector.answer(page, connector.sign(page))).json()["redirect"]
    tokens = (await connector.exchange(query_of(redirect)["code"], redirect_uri=back)).json()
    assert redirect.startswith(back) and await status(served, tokens) == 200
    others = (f"{back}x", "http://localhost:41001/", "https://assistant.example.com:8443/callback")
    for other in others:
        assert (await connector.authorize(redirect_uri=other)).status_code == 400
