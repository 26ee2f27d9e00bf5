import pytest

from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.units import amount_text
from boros_mcp.strategies.coins import Contract
from boros_mcp.strategies.hedge.perp_file.reader import read_perps
from boros_mcp.strategies.hedge.perp_file.table import MAX_BYTES, read_text


def sizes(text):
    perps = read_perps(text, "Binance")
    return [
        (p.contract.coin, f"${amount_text(p.usd)}" if p.usd else amount_text(p.coins))
        for p in perps
    ]


@pytest.mark.parametrize(
    "text",
    [
        "symbol,side,size\nETH,long,1250.5\nBTC,short,0.25\n",
        "symbol,positionAmt,positionSide,notional\nETHUSDT,1250.5,BOTH,3\nBTCUSDT,-0.25,BOTH,2\n"
        "SOLUSDT,0.000,BOTH,0\n",
        "coin,szi\n\uff25\uff34\uff28,\uff11250.5\nBTC,-0.25",
        ",Symbol,Size,Entry Price,Notes\n0,ETH,1250.5,2400,core\n1,BTC,-0.25,99000,\n",
        "Symbol,Side,Size,Strategy,Exit Price\nETH,L,1250.5,basis,\nBTC,S,0.25,carry,\n",
        "Coin;Size;Value;Mark\nETH 20x;1.250,5;3.126.250;2.500\nBTC 5x;-0,25;25.000;100.000\n",
        "```csv\ncoin,szi\nETH,1250.5\nBTC,-0.25\n```\n",
        '```json\r\n[{"coin": "ETH", "szi": 1250.5}, {"coin": "BTC", "szi": -0.25}]\r\n```',
        "coin,szi\r\nETH,1250.5\r\nBTC,-0.25\r\n",
        'Contracts,Qty,Direction\nETHUSDT,"1,250.5 ETH",Buy\nBTCUSDT,0.25 BTC,Open Short\n',
        "\ufeffPositions\n\nSYMBOL;SIZE\nETH-PERP;1.250,5\n;\nBTC-PERP;(0,25)\nTotal;1250,25\n",
        "sep=\t\nMarket\tSize (coin)\nETH/USDT:USDT\t1 250.5\nXBTUSDT\t\u22120.25\nSaved at noon\n",
        "| Pair | Size |\n|---|---|\n| eth-usdt-swap | 1.2505E+03 |\n| BTCUSDT.P | 0.25- |\n",
    ],
)
def test_the_ways_of_saving_two_positions_agree(text):
    assert sizes(text) == [("ETH", "1250.5"), ("BTC", "-0.25")]


@pytest.mark.parametrize(
    "text",
    [
        'symbol,size\nETH,"-$5,000.00"',
        "symbol,Size (USDT),side\nETHUSDT,5000,short",
        "instId,posSide,pos,notionalUsd\nETH-USDT-SWAP,short,20,5000",
        "instId,posSide,pos,notionalUsd\nETH-USDT-SWAP,net,-20,5000",
    ],
)
def test_dollars_are_not_taken_for_coins(text):
    assert sizes(text) == [("ETH", "$-5000")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("symbol;size\nETH;1,500", "line 2 could have decimals or thousands"),
        ("symbol;size\nETH;1.500", "line 2 could have decimals or thousands"),
        ("symbol,size\nETH,1,500", "line 2 has more cells"),
        ("symbol,size\nETH,1\nBTC,", "line 3 lacks"),
        ("symbol,qty,amount\nETH,,5000", "line 2 lacks"),
        ("symbol,size\nETH,#REF!", "not a number"),
        ("symbol,size\nETH,1e99", "too large"),
        ("symbol,size\nETH,20 contracts", "neither in its coin nor in dollars"),
        ("symbol,size,side\nETH,-1,long", "long with a negative size"),
        ("symbol,size,side\nETH,1,1", "is a number"),
        ("symbol,size,side\nETH,1,Close Long", "is a history"),
        ("symbol,size,side\nETH,1,Flat", "not long or short"),
        ("symbol,side,value\nETH,long,5000", "has no unit"),
        ("symbol,size,settleCoin\nETHUSDT,1,USDC", "two instruments"),
        ('{"a": [{"coin": "ETH", "szi": 1}], "b": [{"coin": "BTC", "szi": 1}]}', "several lists"),
        ('[{"coin": "ETH", "szi": 1}', "not whole JSON"),
        ("symbol,size" + ",x" * 300 + "\nETH,1", "over 300 columns"),
        ("symbol,position value\nETH,5000", "no side"),
        ("symbol,size\n", "no position"),
        ("symbol,size\n" + "ETH,1\n" * 1001, "over 1,000 rows"),
    ],
)
def test_what_is_uncertain_is_refused_with_its_cause(text, cause):
    with pytest.raises(InvalidParams, match=cause):
        sizes(text)


def test_a_file_that_is_no_csv_is_not_echoed():
    with pytest.raises(InvalidParams) as refusal:
        sizes("password=hunter2\n")
    assert "hunter2" not in str(refusal.value.to_json())


def test_only_a_small_ordinary_file_is_read(tmp_path):
    (large := tmp_path / "large.csv").write_bytes(b"x" * (MAX_BYTES + 1))
    for path in (large, tmp_path, tmp_path / "absent.csv", "a\0b"):
        with pytest.raises(InvalidParams, match="csvPath"):
            read_text(str(path))


@pytest.mark.parametrize(
    ("symbol", "contract"),
    [("WIFUSDT", ("WIF", "USDT")), ("eth-usdc", ("ETH", "USDC")), ("xyz:GOLD", ("XAU", None))],
)
def test_symbols(symbol, contract):
    assert Contract.named(symbol) == contract
