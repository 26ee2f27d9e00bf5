"""Key files of both formats, the limits file, the archive and the positions CSV."""

import io
import json
import zipfile

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from hypothesis import strategies as st

from boros_mcp.agent.key_file import Scrypt
from boros_mcp.agent.keystore import Keystore
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import to_hex
from tests.fuzz.inputs import edits, examples, odd_values, splices, spoilt
from tests.support.trading import market
from tests.tools.test_backtest import history, write, zipped

_PREVIEW = market(mode="simulate")


async def test_a_damaged_key_file_gives_an_error_or_the_right_key(sandbox, new_app, trials):
    (path,) = sandbox.home.rglob("agent.key")
    whole = path.read_bytes()
    for change in examples(edits | splices, 15):
        path.write_bytes(spoilt(whole, change))
        async with new_app() as app:
            await trials.call(app, "agent_status", {}, change)
            await _opens_rightly(app.profile.keystore, sandbox.key)


async def _opens_rightly(keystore, key):
    try:
        assert (await keystore.key()).reveal() == key.reveal()
    except BorosError as error:
        assert error.code in ("KEY_FILE_DAMAGED", "AGENT_LOCKED", "KEYCHAIN_UNAVAILABLE")


async def test_damaged_imported_files_give_an_error_or_the_right_key(sandbox, trials, tmp_path):
    scrypt, iv, key = Scrypt(n=16384, salt=bytes(32)), bytes(12), sandbox.key
    sealed = AESGCM(scrypt.stretch(b"")).encrypt(iv, to_hex(key.reveal()).encode(), None)
    parts = {"salt": scrypt.salt, "iv": iv, "ciphertext": sealed[:-16], "tag": sealed[-16:]}
    documents = {
        "agent.enc": {"passwordProtected": False} | {k: v.hex() for k, v in parts.items()},
        "agent.json": {"rootAddress": key.identity.owner, "agentAddress": key.identity.agent},
    }
    whole = {name: json.dumps(document).encode() for name, document in documents.items()}
    for name, change in examples(st.tuples(st.sampled_from(list(whole)), edits | splices), 15):
        write(tmp_path, whole | {name: spoilt(whole[name], change)})
        keystore = Keystore(tmp_path / "profiles" / str(trials.count), 1, original=tmp_path)
        keystore.identity()
        await _opens_rightly(keystore, key)
        trials.count += 1


async def test_a_damaged_limits_file_never_allows_more(sandbox, client, trials):
    app = await client.backend.app()
    (path,) = sandbox.home.rglob("limits.json")
    whole, limits = path.read_bytes(), (await client.call("get_limits"))["items"]
    for change in examples(edits | splices, 15):
        path.write_bytes(spoilt(whole, change))
        await trials.call(app, "place_order", _PREVIEW, change)
        got = await trials.call(app, "get_limits", {}, change)
        if got["ok"] and not got.get("warnings") and got["data"]["items"] != limits:
            trials.fail("changed limits pass for the owner's", change)


async def test_no_archive_breaks_a_backtest(client, trials, tmp_path):
    app, whole = await client.backend.app(), history(3)
    for name, change, raw in examples(
        st.tuples(st.sampled_from(sorted(whole)), edits | splices, st.booleans()), 15
    ):
        packed = zipfile.ZipFile(io.BytesIO(whole[name]))
        lines = packed.read(packed.namelist()[0]).splitlines()
        lines[change.place % len(lines)] = spoilt(lines[change.place % len(lines)], change)
        data = zipped({"rows.ndjson": b"\n".join(lines)})
        if raw and hasattr(change, "cut"):
            data = change(whole[name])
        folder = write(tmp_path / str(trials.count), whole | {name: data})
        asked = {"folder": folder, "side": "long", "size": 100, "daysBeforeMaturity": 2}
        await trials.call(app, "backtest", asked, name, change, raw)


_ROWS = [
    ["venue", "symbol", "side", "size", "notionalUsd"],
    ["Binance", "ETHUSDT", "long", "1,500.5", "$3751250"],
    ["Hyperliquid", "BTC", "short", "-0.2", "(20000)"],
]


@pytest.mark.parametrize("given_as", ["csv", "csvPath"])
async def test_no_csv_breaks_a_hedge(client, trials, tmp_path, given_as):
    app, file = await client.backend.app(), tmp_path / "positions.csv"
    cells = st.tuples(st.integers(0, 2), st.integers(0, 4), odd_values.map(str))
    layouts = st.tuples(st.sampled_from(",;\t|"), st.sampled_from(["utf-8", "utf-16", "cp1252"]))
    for changes, (delimiter, encoding), splice in examples(
        st.tuples(st.lists(cells, max_size=2), layouts, st.none() | splices), 15, given_as
    ):
        rows = [list(row) for row in _ROWS]
        for row, column, text in changes:
            rows[row][column] = text
        text = "\n".join(delimiter.join(f'"{cell}"' for cell in row) for row in rows)
        data = (splice or bytes)(text.encode(encoding, "replace"))
        file.write_bytes(data)
        value = str(file) if given_as == "csvPath" else data.decode(encoding, "replace")
        await trials.call(app, "plan_hedge", {given_as: value}, data)


async def test_a_zip_whose_file_name_is_not_text_is_a_bad_archive(client, tmp_path):
    whole = history(3)
    damaged = zipped({"\N{EURO SIGN}": b"{}"}).replace("\N{EURO SIGN}".encode(), b"\xff" * 3)
    asked = {"folder": write(tmp_path, whole | {min(whole): damaged}), "side": "long", "size": 1}
    assert (await client.fail("backtest", asked))["code"] == "BAD_ARCHIVE"
