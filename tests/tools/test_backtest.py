import csv
import io
import json
import random
import zipfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from boros_mcp.protocol.margin import maintenance_margin
from boros_mcp.protocol.units import DAY, WAD, YEAR, time_text, to_raw
from boros_mcp.sandbox.api.endpoints.archive import packed, quote_row, settlement_row
from boros_mcp.strategies.backtest import jobs, run
from boros_mcp.venue import archive

HOUR = 3600
FOLDER = "10-HYPERLIQUID-BTC-31OCT2025"
MATURITY = int(datetime(2025, 10, 31, tzinfo=UTC).timestamp())
OCTOBER = f"settlement/{FOLDER}/2025-10.ndjson.zip"
UNLISTED = {
    "markets": "Hyperliquid BTC",
    "side": "short",
    "size": "$100k",
    "daysBeforeMaturity": 30,
}
PAST = UNLISTED | {"termsLike": 1}
RECORDED = Path(__file__).parents[3] / "shared/boros/recorded/archive"
needs_recordings = pytest.mark.skipif(not RECORDED.exists(), reason="the recordings are absent")


def write(root: Path, files: dict[str, bytes]) -> str:
    for path, data in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(data)
    return str(root)


def zipped(members: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as file:
        for name, data in members.items():
            file.writestr(name, data)
    return buffer.getvalue()


def history(days, funding=lambda _: 0.1, mark=lambda _: 0.08, period=HOUR, folder=FOLDER):
    start = MATURITY - days * DAY
    ends = range(start + period, MATURITY + 1, period)
    rows = [settlement_row(start + 5, 0), *(settlement_row(end + 40, funding(end)) for end in ends)]
    quotes = (quote_row(hour, mark(hour)) for hour in range(start, MATURITY, HOUR))
    return packed("settlement", folder, rows) | packed("market-data", folder, quotes)


async def only_row(client, folder, **arguments):
    asked = {"folder": folder, "side": "long", "size": 1_000_000, "termsLike": 1, **arguments}
    (row,) = (await client.call("backtest", asked))["items"]
    return row


@needs_recordings
@pytest.mark.parametrize(
    ("name", "path", "asked", "expected"),
    [
        (
            "10-2025-10-10",
            f"{FOLDER}/2025-10",
            {"fixedApr": "10%"},
            pytest.approx(60.88, abs=0.005),
        ),
        (
            "101-2026-04-14-to-19",
            "101-BINANCE-ETHUSDT-25SEP2026/2026-04",
            {"fixedApr": 0.01, "side": "short", "size": 100},
            0.059642,
        ),
    ],
)
async def test_real_rows_give_the_worked_figures(client, tmp_path, name, path, asked, expected):
    rows = (RECORDED / f"settlement-{name}.ndjson").read_bytes()
    folder = write(tmp_path, {f"settlement/{path}.ndjson.zip": zipped({"rows.ndjson": rows})})
    row = await only_row(client, folder, **asked)
    assert float(row["pnlBeforeFees"]) == expected
    assert "lowestHealth" not in row
    assert "no marks, so health is unknown" in row["gaps"]


async def test_a_merged_row_counts_its_whole_span_and_the_creation_zero_nothing(client, tmp_path):
    rows = [
        settlement_row(MATURITY - 5 * HOUR + 898, 0),
        settlement_row(MATURITY - 4 * HOUR + 16, 0.2),
        settlement_row(MATURITY - 3 * HOUR + 9, 0),
        settlement_row(MATURITY - 1 * HOUR + 109, 1.0),
        settlement_row(MATURITY + 7, -0.1),
    ]
    row = await only_row(client, write(tmp_path, packed("settlement", FOLDER, rows)), fixedApr=0.1)

    assert float(row["pnlBeforeFees"]) == pytest.approx(
        1e6 * (0.1 - 0.1 + 2 * 0.9 - 0.2) / 8760, abs=0.005
    )
    assert float(row["fees"]) == pytest.approx(1e6 * 0.0015 * 5 / 8760, abs=1e-6)
    assert row["gaps"][0].startswith("merged settlements: 1, up to 2 h")


@pytest.mark.parametrize("seed", range(4))
async def test_health_agrees_with_the_exact_margin_formula(client, sandbox, tmp_path, seed):
    chance, side = random.Random(seed), (1, -1)[seed % 2]
    start, period = MATURITY - 9 * DAY, (HOUR, 8 * HOUR)[seed // 2]
    hours = range(start, MATURITY + 1, HOUR)
    funding = {hour: round(chance.gauss(0.05, 0.3), 6) for hour in hours}
    marks = {hour: round(chance.gauss(0.05, 0.2 * (hour - start) / (9 * DAY)), 6) for hour in hours}
    folder = write(
        tmp_path, history(12, lambda t: funding.get(t, 9), lambda t: marks.get(t, 9), period)
    )
    word = "long" if side > 0 else "short"
    row = await only_row(client, folder, side=word, daysBeforeMaturity=9, margin=3000)

    market = replace(await sandbox.market(1), maturity=MATURITY)
    size, fixed = side * 1e6, marks[start] + side * 0.0004
    cash, settled, points = -1e6 * 0.0005 * 9 / 365, start, []
    for hour in hours:
        seen = [marks[hour]]
        if hour > start and hour % period == 0:
            cash += (size * (funding[hour] - fixed) - 1e6 * 0.001) * period / YEAR
            settled, seen = hour, [marks[hour - HOUR], *seen]
        for mark in seen:
            now = replace(market, settled_at=settled, mark=to_raw(str(mark)))
            pnl = cash + size * (mark - fixed) * (MATURITY - settled) / YEAR
            points.append((hour, pnl, maintenance_margin(now, int(size) * WAD) / WAD))
    living = [(hour, (3000 + pnl) / needed, needed - pnl) for hour, pnl, needed in points if needed]
    pnls = [0] + [pnl for _, pnl, _ in points]

    assert row["entryApr"] == pytest.approx(fixed)
    assert float(row["pnl"]) == pytest.approx(cash, abs=0.01)
    assert row["lowestHealth"] == pytest.approx(min(h for _, h, _ in living), abs=0.001)
    assert row["liquidatedAt"] == next((time_text(t) for t, h, _ in living if h < 1), None)
    assert float(row["marginToSurvive"]) == pytest.approx(max(n for *_, n in living), abs=0.01)
    fall = max(max(pnls[: n + 1]) - pnl for n, pnl in enumerate(pnls))
    assert float(row["worstDrawdown"]) == pytest.approx(fall, abs=0.01)

    survives = float(row["marginToSurvive"])
    for margin, is_liquidated in ((survives + 0.02, False), (survives - 0.02, True)):
        asked = {"side": word, "daysBeforeMaturity": 9, "margin": f"{margin:.2f}"}
        assert bool((await only_row(client, folder, **asked))["liquidatedAt"]) is is_liquidated


async def test_a_position_held_on_the_chain_makes_what_the_backtest_says(client, sandbox):
    await sandbox.advance(days=24)
    entered = await sandbox.settle(4)
    await sandbox.owner.send(sandbox.owner.enter_call(4))
    before, ask = await sandbox.cash(), (await sandbox.market(4)).asks[0].rate
    await sandbox.owner.order(4, "long", "4")
    await sandbox.advance(sandbox.world.markets[4].maturity + 60 - await sandbox.now())

    asked = {"marketIds": [4], "side": "long", "size": "4 ETH", "startTimestamp": entered}
    reply = await client.envelope("backtest", asked | {"fixedApr": f"{ask / WAD:.12f}"})

    (row,) = reply["data"]["items"]
    assert float(row["pnl"]) == pytest.approx(float(await sandbox.cash() - before), abs=1e-6)
    assert abs(float(row["pnl"])) > 2e-5
    assert (row["unit"], row.get("termsAssumed"), row.get("gaps")) == ("WETH", None, None)


async def test_every_market_that_fits_is_replayed_into_a_total_and_a_file(client, sandbox):
    result = await client.mcp.call_tool("backtest", PAST | {"chart": True})
    data = result.structured_content["data"]

    assert [row["entered"][:10] for row in data["items"]] == [
        "2026-02-25",
        "2026-03-25",
        "2026-04-29",
    ]
    (total,) = data["totals"]
    assert (total["unit"], total["markets"]) == ("USD", 3)
    assert float(total["pnl"]) == pytest.approx(
        sum(float(r["pnl"]) for r in data["items"]), abs=0.01
    )
    assert result.content[1].mime_type == "image/png"
    assert Path(data["file"]).parent == sandbox.home / "exports"
    days = list(csv.DictReader(Path(data["file"]).read_text("utf-8-sig").splitlines()))
    assert float(days[-1]["pnl"]) == pytest.approx(float(data["items"][-1]["pnl"]), abs=0.01)
    assert days[-1]["date"] == "2026-05-28"


async def test_fees_and_margin_that_boros_does_not_give_are_unknown(client):
    reply = await client.envelope("backtest", UNLISTED | {"chart": True})
    data, estimate = reply["data"], await client.call("backtest", PAST)

    for row, estimated in zip(data["items"], estimate["items"], strict=True):
        assert row["pnlBeforeFees"] == estimated["pnlBeforeFees"]
        assert {row["fees"], row["pnl"], row["worstDrawdown"]} == {"unknown"}
        assert row.keys().isdisjoint({"margin", "lowestHealth", "liquidatedAt"})
        assert (row["termsUnknown"], estimated["termsAssumed"]) == (True, True)
    assert "termsLike" in reply["warnings"][0]
    days = list(csv.DictReader(Path(data["file"]).read_text("utf-8-sig").splitlines()))
    assert {day[name] for day in days for name in ("fees", "pnl", "lowestHealth")} == {""}


async def test_a_total_is_unknown_where_one_of_its_markets_is(client):
    data = await client.call("backtest", {"marketIds": [2, 9001], "side": "long", "size": "$1000"})

    assert [row["marketId"] for row in data["items"] if row["fees"] == "unknown"] == [9001]
    (total,) = data["totals"]
    assert {total["fees"], total["pnl"], total["worstDailyDrawdown"]} == {"unknown"}
    assert {total["profitable"], total["lowestHealth"], total["liquidated"]} == {None}


async def test_a_tool_that_saves_a_file_is_not_called_read_only(client, connect):
    hints = {tool.name: tool.annotations for tool in (await client.mcp.list_tools()).tools}
    for name in ("backtest", "export_history"):
        assert (hints[name].read_only_hint, hints[name].destructive_hint) == (False, False)
    assert hints["explain_pnl"].read_only_hint
    watcher = await connect(BOROS_READ_ONLY="1")
    assert all(tool.annotations.read_only_hint for tool in (await watcher.mcp.list_tools()).tools)


async def test_no_total_adds_different_or_unknown_tokens(client):
    reply = await client.envelope("backtest", {"markets": "btc", "side": "long", "size": 1})
    totals = {total["unit"]: total["markets"] for total in reply["data"]["totals"]}
    assert (totals, reply["data"]["total"]) == ({"USDT0": 1, "WBTC": 1}, 5)
    assert any("in no total" in warning for warning in reply["warnings"])


async def test_gaps_in_the_data_are_named(client, tmp_path):
    files = history(80)
    del files[f"settlement/{FOLDER}/2025-09.ndjson.zip"]
    del files[f"market-data/{FOLDER}/2025-09.ndjson.zip"]
    row = await only_row(client, write(tmp_path, files), daysBeforeMaturity=90)

    assert float(row["pnlBeforeFees"]) == pytest.approx(1e6 * 0.0196 * 50 / 365, abs=0.01)
    assert row["gaps"] == [
        "entered 10.0 days late, for want of earlier data or a quote",
        "30.0 days of settlements missing, and left out",
        "720 hours without a mark",
    ]
    inside = await only_row(client, str(tmp_path), daysBeforeMaturity=40, fixedApr=0.08)
    assert "10.0 days of settlements missing, and left out" in inside["gaps"]


async def test_a_market_that_cannot_be_entered_is_named(client):
    data = await client.call("backtest", PAST | {"startTimestamp": "2026-04-24"})
    assert (data["skipped"], data["total"]) == ([9001, 9002], 1)
    nothing = await client.call("backtest", PAST | {"startTimestamp": "2026-06-01"})
    assert (nothing["totals"], nothing["items"]) == ([], [])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: {OCTOBER.removesuffix(".zip"): text},
        lambda text: {OCTOBER.removesuffix(".zip"): text, OCTOBER: zipped({"a": text})},
        lambda text: {OCTOBER: zipped({"a": b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n\r\n")})},
        lambda text: {OCTOBER: zipped({"a": text, "__MACOSX/._a": b"\0"})},
        lambda text: {OCTOBER: zipped({"../../a": b"\n".join(text.splitlines()[::-1] * 2)})},
    ],
    ids=["unzipped", "both", "windows", "macos", "shuffled-and-repeated"],
)
async def test_files_as_people_save_them_give_the_same_answer(client, tmp_path, save):
    files = history(3)
    clean = await only_row(client, write(tmp_path / "clean", files))
    with zipfile.ZipFile(io.BytesIO(files.pop(OCTOBER))) as original:
        files |= save(original.read("2025-10.ndjson"))
    assert await only_row(client, write(tmp_path / "saved", files)) == clean


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"<html>", "damaged"),
        (zipped({"a": b"{}", "b": b"{}"}), "2 files"),
        (zipped({"a": b"timestamp,settlementApr\n1,2\n"}), "JSON object"),
        (zipped({"a": b'{"timestamp": 1759294816}\n'}), "no number for settlementApr"),
        (zipped({"a": b'{"timestamp": 1759294816000, "settlementApr": 1}\n'}), "Unix seconds"),
        (zipped({"a": b"\n" * 300_000}), "unpacks to more"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_file_is_named_and_left_alone(client, tmp_path, monkeypatch, data, said):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 200_000)
    folder = write(tmp_path, history(3) | {OCTOBER: data})
    error = await client.fail("backtest", {"folder": folder, "side": "long", "size": 1})
    assert (error["code"], error["details"]["file"]) == ("BAD_ARCHIVE", OCTOBER)
    assert said in error["message"]
    assert (tmp_path / OCTOBER).read_bytes() == data


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"markets": "Kraken BTC"}, "no market that fits"),
        ({"marketIds": [77]}, "no market 77"),
        ({"folder": "no/such/folder"}, "no archive files"),
        ({"termsLike": 77}, "no market 77"),
        ({"size": "2 ETH"}, "collateral"),
        ({"size": 2, "margin": "$500"}, "unit differs"),
    ],
)
async def test_a_question_that_cannot_be_answered_says_why(client, changes, said):
    assert said in (await client.fail("backtest", PAST | changes))["message"]


class Mirror:
    """An archive server whose files a test can change, break and count."""

    def __init__(self):
        self.files, self.broken, self.asked = history(45), set(), []

    async def handle(self, request):
        path = request.path.lstrip("/")
        self.asked.append(path)
        if path in self.broken:
            return web.Response(status=503)
        listed = [{"path": name, "size": len(data)} for name, data in self.files.items()]
        return web.Response(body=json.dumps(listed) if path == "files.json" else self.files[path])


@pytest.fixture
async def mirror():
    served = Mirror()
    async with RawTestServer(served.handle, host="127.0.0.1") as server:
        served.url = str(server.make_url(""))
        yield served


async def test_downloads_resume_follow_growth_and_serve_offline(connect, mirror):
    client, asked = (
        await connect(BOROS_ARCHIVE_URL=mirror.url),
        {"side": "long", "size": "$1m", "termsLike": 1},
    )
    mirror.broken = {OCTOBER}
    assert (await client.fail("backtest", asked))["retryable"]

    mirror.broken, mirror.asked = set(), []
    first = await client.call("backtest", asked)
    assert mirror.asked == ["files.json", OCTOBER]

    mirror.files[OCTOBER] = history(45, funding=lambda _: 0.3125)[OCTOBER]
    grown = await client.call("backtest", asked)
    assert float(grown["totals"][0]["pnl"]) > float(first["totals"][0]["pnl"])

    mirror.broken = {"files.json", *mirror.files}
    offline = await client.envelope("backtest", asked)
    assert offline["data"] == grown
    assert "cannot be reached" in offline["warnings"][0]


async def test_odd_paths_in_the_manifest_are_never_requested(connect, mirror):
    honest = set(mirror.files)
    for path in (
        "settlement/../../1-A-B-31OCT2025/2025-10.ndjson.zip",
        "settlement/1-A/../B-31OCT2025/2025-10.ndjson.zip",
        "settlement/1-A\\..\\B-31OCT2025/2025-10.ndjson.zip",
        "settlement/1-A?B-31OCT2025/2025-10.ndjson.zip",
        "settlement/1-A-B-99XYZ2025/2025-10.ndjson.zip",
    ):
        mirror.files[path] = b"x"
    client = await connect(BOROS_ARCHIVE_URL=mirror.url)
    assert (await client.call("backtest", {"side": "long", "size": 1}))["total"] == 1
    assert set(mirror.asked) == honest | {"files.json"}


async def test_a_repeat_computes_nothing_and_a_new_question_parses_nothing(client, monkeypatch):
    first = await client.call("backtest", PAST)
    monkeypatch.delattr(archive.Folder, "chunks")
    assert (await client.call("backtest", PAST | {"side": "long"}))["totals"] != first["totals"]
    monkeypatch.delattr(run, "replay")
    assert await client.call("backtest", PAST) == first
    monkeypatch.setattr(run, "_TERMS_SECONDS", 0)
    assert await client.call("backtest", PAST) == first


async def test_batches_change_no_figure(client, connect, monkeypatch, tmp_path):
    asked = {"side": "short", "size": "$5000"}
    together = await client.call("backtest", asked)
    monkeypatch.setattr(run, "_BATCH_BYTES", 1)
    apart = await (await connect(BOROS_HOME=tmp_path)).call("backtest", asked)
    assert (apart["items"], apart["totals"]) == (together["items"], together["totals"])
    assert len(json.dumps(together)) < 10_000


async def test_long_work_outlasts_its_call_and_reports_progress(client, monkeypatch):
    with monkeypatch.context() as hurried:
        hurried.setattr(jobs, "PATIENCE_SECONDS", 0)
        hurried.setattr(jobs, "_REPORTS_PER_CALL", 1)
        assert (await client.call("backtest", PAST))["finished"] is False

    reports = []

    async def note(done, total, _message):
        reports.append((done, total))

    result = await client.mcp.call_tool("backtest", PAST, progress_callback=note)
    assert result.structured_content["data"]["finished"] is True
    assert reports[-1] == (3, 3)
