"""The key on disk: under a password, in a real keychain, damaged, and from the original."""

import asyncio
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boros_mcp.agent import key_file
from boros_mcp.agent.key import AgentKey
from boros_mcp.agent.keystore import Keystore
from boros_mcp.protocol.clock import Moment
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import DAY
from boros_mcp.risk.limits import LIMITS
from boros_mcp.sandbox.actors import ADMIN, OWNER, RELAYER
from boros_mcp.sandbox.owner import visit
from tests.support.trader import Trader
from tests.wallet.helpers import ORDER, USDT, WETH, done, give, limit

_ANY_BACKEND = "keyring.backends.chainer.ChainerBackend"
SAMPLES = Path(__file__).with_name("original_keys")


def stored_key(sandbox) -> Path:
    return next(sandbox.home.rglob("agent.key"))


async def keep(folder: Path, password: str) -> AgentKey:
    store, key = Keystore(folder, 1), AgentKey(OWNER)
    await store.stage(key, password)
    store.activate(key)
    await store.unstage(key.identity.agent)
    return key


async def test_a_password_is_stretched_at_the_recommended_cost(tmp_path):
    key = await keep(tmp_path / "profile", "cafe\N{COMBINING ACUTE ACCENT} au lait")

    stored = json.loads((tmp_path / "profile/agent.key").read_text())
    assert {name: stored["password"][name] for name in "nrp"} == {"n": 2**17, "r": 8, "p": 1}
    assert not [path for path in tmp_path.rglob("*") if path.stat().st_mode & 0o077]
    opened = await Keystore(tmp_path / "profile", 1).unlock("caf\xe9 au lait")
    assert opened.reveal() == key.reveal()


async def test_a_key_is_never_stored_under_an_empty_password(tmp_path):
    with pytest.raises(BorosError, match="needs a password"):
        await keep(tmp_path, "")

    assert not list(tmp_path.iterdir())


@pytest.mark.fault("F17")
def test_no_changed_byte_yields_another_key_or_account(tmp_path, monkeypatch, request):
    monkeypatch.setattr(key_file, "SCRYPT_N", 1024)

    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    request.addfinalizer(runner.close)
    run = runner.run
    key, path = run(keep(tmp_path, "secret")), tmp_path / "agent.key"
    intact = path.read_bytes()

    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(st.integers(0, len(intact) - 1), st.integers(0, 7))
    def check(place, bit):
        damaged = bytearray(intact)
        damaged[place] ^= 1 << bit
        path.write_bytes(damaged)
        store = Keystore(tmp_path, 1, password="secret")
        assert store.identity() == key.identity
        try:
            assert run(store.key()).reveal() == key.reveal()  # A hex digit changed its case.
        except BorosError as error:
            assert "damaged" in error.message
        assert path.read_bytes() == damaged

    check()


@pytest.mark.fault("F17")
@pytest.mark.parametrize(
    ("damage", "code"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:100]), "KEY_FILE_DAMAGED"),
        (lambda path: path.chmod(0o644), "KEY_FILE_EXPOSED"),
        (
            lambda path: path.write_text(path.read_text().replace(":1024", f":{2**40}")),
            "KEY_FILE_DAMAGED",
        ),
    ],
    ids=["truncated", "world-readable", "huge scrypt cost"],
)
async def test_with_a_bad_key_file_reads_and_revocation_still_work(connect, sandbox, damage, code):
    damage(path := stored_key(sandbox))
    damaged, client = path.read_bytes(), await connect()

    assert (await client.fail("place_order", ORDER))["code"] == code
    assert not (await client.call("agent_status"))["ready"]
    assert (await client.call("get_portfolio_summary"))["userAddress"] == OWNER
    assert path.read_bytes() == damaged

    await done(client, "revoke_agent")
    assert await sandbox.agent_expiry() == 0


@pytest.mark.fault("F17")
async def test_a_damaged_key_file_is_kept_when_a_new_key_replaces_it(client, sandbox):
    stored_key(sandbox).write_text("damaged")

    await done(client, "setup_agent", {"force": True})

    assert "damaged" in [path.read_text() for path in sandbox.home.rglob("*.key")]
    await client.call("place_order", ORDER)


@pytest.mark.fault("F17")
async def test_wrong_passwords_earn_a_growing_pause(connect, sandbox):
    client = await connect(BOROS_KEY_PASSWORD="wrong")
    locked = await client.fail("place_order", ORDER)
    assert "wrong, or the key file is damaged" in locked["message"]
    keystore, pauses = (await client.backend.app()).profile.keystore, []

    async with visit(locked["details"]["url"]) as page:
        for attempt in range(5):
            with pytest.raises(BorosError, match="wrong, or the key file is damaged"):
                await page.next({"password": "guess"})
            if attempt >= 2:
                # The pause is counted from a moment that a slow machine cannot outrun.
                keystore._last_failure = Moment(*(now + 100 for now in Moment.now()))
                with pytest.raises(BorosError, match="must wait") as refused:
                    await page.next({"password": sandbox.env["BOROS_KEY_PASSWORD"]})
                pauses.append(refused.value.message)
                keystore._last_failure = Moment(0, 0)
        assert (await client.call("agent_status"))["locked"] and "After 5" in pauses[-1]
        await page.next({"password": sandbox.env["BOROS_KEY_PASSWORD"]})

    await client.call("place_order", ORDER)


@pytest.mark.fault("F17")
async def test_no_tool_takes_a_password(client):
    tools = (await client.mcp.list_tools()).tools

    assert not [t.name for t in tools if "password" in json.dumps(t.input_schema).lower()]


async def test_read_only_never_opens_the_key(connect, monkeypatch):
    opened = []
    monkeypatch.setattr(key_file.Box, "open", lambda *arguments: opened.append(arguments))
    client = await connect(BOROS_READ_ONLY="1")

    assert (await client.call("agent_status"))["isApproved"]
    assert await limit(client, "dailyCost") == "500"
    assert not opened


@pytest.fixture
async def original(sandbox, request, monkeypatch):
    """The original's files in the home, for an account that is ready to trade."""
    # The samples' account has seeded the sandbox's pools, and so holds millions already.
    wide = LIMITS["max_exposure"]._replace(starts_at=(1000, "daily_notional"))
    monkeypatch.setitem(LIMITS, "max_exposure", wide)
    sample = SAMPLES / request.param
    sandbox.home.mkdir(exist_ok=True)
    for name in ("agent.enc", "agent.json"):
        shutil.copy(sample / name, sandbox.home)
    root = Trader(sandbox.ctx, ADMIN)
    for token_id in (WETH, USDT):
        await give(sandbox, token_id, ADMIN, 100)
    await root.deposit(WETH, 5)
    await root.pay_gas(USDT, 10)
    await root.approve_agent(RELAYER, await sandbox.now() + 9 * DAY)
    yield json.loads((sample / "expected.json").read_text()) | {"trader": root}
    for name in ("agent.enc", "agent.json"):
        assert (sandbox.home / name).read_bytes() == (sample / name).read_bytes()


@pytest.mark.newcomer
@pytest.mark.parametrize("original", ["no-password", "with-password"], indirect=True)
async def test_the_originals_key_trades_with_no_new_signature(connect, sandbox, original):
    client = await connect(BOROS_KEY_PASSWORD=None)
    status = await client.call("agent_status")
    assert status["agentAddress"] == original["agentAddress"].lower()
    assert status["locked"] == original["passwordProtected"] != ("securityWarning" in status)
    if original["password"]:
        await done(client, "setup_agent", form={"password": original["password"]})

    await client.call("place_order", ORDER)

    assert (await original["trader"].account(WETH)).position(1).size == 10**18
    assert (await client.fail("place_order", ORDER | {"size": "41"}))["code"] == "LIMIT_EXCEEDED"
    assert len(list(sandbox.home.rglob("agent.key"))) == original["passwordProtected"]


@pytest.mark.newcomer
@pytest.mark.fault("F18")
@pytest.mark.parametrize("original", ["no-password"], indirect=True)
async def test_importing_again_earns_no_fresh_budgets(connect, sandbox, original):
    first = await connect()
    await first.call("place_order", ORDER)
    await connect.close(first)
    shutil.rmtree(stored_key(sandbox).parent)

    error = await (await connect()).fail("place_order", ORDER | {"size": "2"})

    assert error["code"] == "REDUCE_ONLY"


@pytest.mark.newcomer
@pytest.mark.parametrize("original", ["no-password"], indirect=True)
async def test_a_revoked_original_key_is_not_picked_up_again(client, sandbox, original):
    started = await client.call("revoke_agent")
    async with visit(started["url"]) as page:
        page.account = ADMIN
        (sent,) = (await page.next())["params"]
        await page.answer(await sandbox.ctx.rpc.call("eth_sendTransaction", sent))
        await page.settled()

    assert not (await client.call("agent_status"))["configured"]


async def test_the_originals_two_files_must_belong_together(tmp_path):
    shutil.copytree(SAMPLES / "no-password", tmp_path, dirs_exist_ok=True)
    public = json.loads((tmp_path / "agent.json").read_text())
    (tmp_path / "agent.json").write_text(json.dumps(public | {"agentAddress": OWNER}))

    with pytest.raises(BorosError, match=r"agent\.json is damaged"):
        await Keystore(tmp_path / "profiles/default", 1, original=tmp_path).key()


async def test_a_second_import_of_a_key_leaves_the_first_copy_openable(tmp_path, monkeypatch):
    ring = {}

    async def write(entry, secret):
        ring[entry] = secret
        return True

    async def read(entry):
        return ring[entry]

    monkeypatch.setattr("boros_mcp.agent.keychain.write", write)
    monkeypatch.setattr("boros_mcp.agent.keychain.read", read)
    key = await keep(tmp_path, "")

    await Keystore(tmp_path, 1).stage(key)

    assert (await Keystore(tmp_path, 1).key()).identity == key.identity


@pytest.fixture
async def keychain():
    """A Secret Service of the test's own, on its own bus. Yields the variables that reach it."""
    if not (shutil.which("dbus-daemon") and shutil.which("gnome-keyring-daemon")):
        pytest.skip("Install a Secret Service, on Debian with: apt-get install dbus gnome-keyring")
    pipe, quiet = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    # A socket's path must be short, which pytest's folders are not.
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "bus.conf")
        config.write_text(
            f"<busconfig><listen>unix:path={folder}/bus</listen><policy context='default'>"
            "<allow send_destination='*'/><allow receive_sender='*'/><allow own='*'/>"
            "</policy></busconfig>"
        )
        env = {"DBUS_SESSION_BUS_ADDRESS": f"unix:path={folder}/bus", "XDG_RUNTIME_DIR": folder}
        own = {**os.environ, **env, "HOME": folder}
        bus = await asyncio.create_subprocess_exec(
            "dbus-daemon",
            f"--config-file={config}",
            "--nofork",
            "--print-address",
            stdout=pipe,
            stderr=quiet,
            env=own,
        )
        await bus.stdout.readline()
        daemon = await asyncio.create_subprocess_exec(
            "gnome-keyring-daemon",
            "--foreground",
            "--unlock",
            "--components=secrets",
            stdin=pipe,
            stdout=pipe,
            stderr=quiet,
            env=own,
        )
        daemon.stdin.write(b"keyring password")
        daemon.stdin.close()
        try:
            await daemon.stdout.readline()
            yield env | {"PYTHON_KEYRING_BACKEND": _ANY_BACKEND, "BOROS_KEY_PASSWORD": None}
        finally:
            for process in (daemon, bus):
                process.terminate()
                await process.wait()


def entries(keychain: dict) -> list[str]:
    import secretstorage
    from jeepney.io.blocking import open_dbus_connection

    with open_dbus_connection(keychain["DBUS_SESSION_BUS_ADDRESS"]) as connection:
        items = secretstorage.search_items(connection, {"service": "boros-mcp"})
        return [item.get_attributes()["username"] for item in items]


async def test_a_real_keychain_keeps_the_secret(keychain, stdio, connect, sandbox):
    first = await stdio(**keychain)
    agent = (await done(first, "setup_agent", {"force": True}))["agentAddress"]
    await stdio.close(first)
    assert json.loads(stored_key(sandbox).read_text())["password"] is None
    assert entries(keychain) == [f"{sandbox.network.chain_id}:{agent}"]
    assert (await (await connect()).fail("place_order", ORDER))["code"] == "KEYCHAIN_UNAVAILABLE"

    restarted = await stdio(**keychain)
    await restarted.call("place_order", ORDER)
    assert await sandbox.agent_nonce(agent) > 0

    await done(restarted, "revoke_agent")
    assert entries(keychain) == []
