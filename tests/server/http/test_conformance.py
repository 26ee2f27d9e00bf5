"""The official MCP conformance suite, against the owner's server and the public one."""

import asyncio
import json
import re
import shutil
import socket
import subprocess
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web

from boros_mcp.sandbox.actors import OWNER, private_key
from boros_mcp.sandbox.npm import npm_package
from tests.server.http.connector import Connector
from tests.server.http.served import TOKEN, bearer

STABLE = "@modelcontextprotocol/conformance@0.1.16"
# Only the alpha knows the 2026 protocol and authorization servers.
ALPHA = "@modelcontextprotocol/conformance@0.2.0-alpha.12"

ALWAYS = {"tools-list", "resources-list", "prompts-list", "dns-rebinding-protection"}
APPLICABLE = {
    (STABLE, "2025-11-25"): ALWAYS | {"server-initialize", "ping"},
    (ALPHA, "2025-11-25"): ALWAYS | {"server-initialize", "ping"},
    (ALPHA, "2026-07-28"): ALWAYS
    | {
        "caching",
        "http-header-validation",
        "sep-2164-resource-not-found",
        "server-sse-multiple-streams",
        "server-stateless",
    },
}
# These ask by name for the tools, prompts and resources of the suite's own sample server.
NEED_SAMPLES = (
    "tools-call-",
    "prompts-get-",
    "resources-read-",
    "resources-templates-read",
    "json-schema-2020-12",
    "input-required-result-",
    "elicitation-",
    "http-custom-header-",
)
CHECKS_THAT_NEED_SAMPLES = {
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
}
# Completions, logging, subscriptions and sessions.
NOT_DECLARED = (
    "completion-",
    "logging-",
    "resources-subscribe",
    "resources-unsubscribe",
    "server-session-",
    "server-sse-",
)


@pytest.fixture
def suite(tmp_path):
    """Runs the suite during the block, and then fills `checks` by scenario."""

    @asynccontextmanager
    async def suite(package, *arguments):
        script = await asyncio.to_thread(npm_package, package) / "dist/index.js"
        output, checks = tmp_path / "results", {}
        shutil.rmtree(output, ignore_errors=True)
        process = await asyncio.create_subprocess_exec(
            "node", script, *arguments, "-o", output, cwd=tmp_path, stdout=subprocess.PIPE
        )
        try:
            yield process, checks
            await process.communicate()
        finally:
            if process.returncode is None:
                process.kill()
        for path in output.glob("*/checks.json"):
            name = re.fullmatch(
                r"(?:server|authorization)-(.*)-\d{4}-\d\d-\d\dT.*", path.parent.name
            )
            checks[name[1]] = json.loads(path.read_text())

    return suite


@asynccontextmanager
async def adding_the_token(listener, served):
    """The suite cannot send a token, so this stands in front and adds it."""

    async def forward(request):
        headers = request.headers.copy()
        headers.update(bearer(TOKEN))
        body = await request.read()
        async with session.request(request.method, served.url, headers=headers, data=body) as reply:
            kind = {"Content-Type": reply.content_type}
            return web.Response(status=reply.status, body=await reply.read(), headers=kind)

    runner = web.ServerRunner(web.Server(forward))
    await runner.setup()
    async with aiohttp.ClientSession() as session:
        await web.SockSite(runner, listener).start()
        try:
            yield
        finally:
            await runner.cleanup()


def shortfalls(checks):
    return [
        (check["id"], check.get("errorMessage"))
        for check in checks
        if check["status"] in ("FAILURE", "WARNING") and check["id"] not in CHECKS_THAT_NEED_SAMPLES
    ]


async def assert_conforms(suite, url):
    for (package, version), applicable in APPLICABLE.items():
        options = ("--url", url, "--suite", "all", "--spec-version", version)
        async with suite(package, "server", *options) as (_, checks):
            pass
        for name in applicable:
            assert shortfalls(checks[name]) == [], (version, name)
            assert any(check["status"] == "SUCCESS" for check in checks[name]), (version, name)
        others = set(checks) - applicable
        assert not [name for name in others if not name.startswith(NEED_SAMPLES + NOT_DECLARED)]


async def test_the_public_server_conforms(serve, suite):
    served = await serve("--public", BOROS_REQUESTS_PER_MINUTE="10000")
    await assert_conforms(suite, served.url)


async def test_the_owners_server_conforms(serve, suite):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        front = f"http://127.0.0.1:{listener.getsockname()[1]}"
        served = await serve("--public-url", front, BOROS_HTTP_TOKEN=TOKEN)
        async with adding_the_token(listener, served):
            await assert_conforms(suite, f"{front}/mcp")


async def test_the_authorization_server_conforms(serve, suite):
    served = await serve()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    owner = Connector(served, private_key(OWNER))
    await owner.register(redirect_uris=[f"http://127.0.0.1:{port}/callback"])
    options = ("--url", served.origin, "--client-id", owner.client_id, "--port", port)

    async with suite(ALPHA, "authorization", *options, "--resource", served.url) as (run, checks):
        async for line in run.stdout:
            if line.startswith(f"{served.origin}/authorize".encode()):
                page = await owner.follow(await served.http.get(line.decode().strip()))
                redirect = (await owner.answer(page, owner.sign(page))).json()["redirect"]
                await served.http.get(redirect)

    statuses = {check["id"]: check["status"] for each in checks.values() for check in each}
    assert statuses == {
        "authorization-server-metadata": "SUCCESS",
        "authorization-code-grant": "SUCCESS",
        # Supporting it would mean fetching whatever address a stranger names.
        "authorization-server-metadata-cimd": "WARNING",
    }
