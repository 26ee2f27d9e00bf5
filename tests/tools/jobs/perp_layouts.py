"""The exchanges' field names, with rows of our own. docs/perp-files.md lists the sources."""

import csv
import io


def rows(fields, *values):
    """A field that a row leaves out is empty, as the exchanges send those that do not apply."""
    return [dict.fromkeys(fields.split(), "") | each for each in values]


def as_csv(records):
    def flat(record, prefix=""):
        for name, value in record.items():
            if isinstance(value, dict) and name != "info":
                yield from flat(value, f"{prefix}{name}.")
            else:
                yield prefix + name, value

    table, text = [dict(flat(record)) for record in records], io.StringIO()
    writer = csv.DictWriter(text, list(table[0]))
    writer.writeheader()
    writer.writerows(table)
    return text.getvalue()


def binance(symbol, side, amount, price, asset="USDT"):
    zeros = (
        "isolatedMargin isolatedWallet initialMargin maintMargin positionInitialMargin "
        "openOrderInitialMargin bidNotional askNotional liquidationPrice"
    )
    return dict.fromkeys(zeros.split(), "0") | {
        "symbol": symbol,
        "positionSide": side,
        "positionAmt": f"{amount:.3f}",
        "entryPrice": str(price - 10),
        "breakEvenPrice": str(price - 9),
        "markPrice": f"{price:.8f}",
        "unRealizedProfit": str(amount * 10),
        "notional": f"{amount * price:.8f}",
        "marginAsset": asset,
        "adl": 2,
        "updateTime": 1798000000000,
    }


def okx(instrument, kind, side, count, usd, currency="USDT"):
    return {
        "instId": instrument,
        "instType": kind,
        "posSide": side,
        "pos": count,
        "availPos": count.lstrip("-"),
        "notionalUsd": usd,
        "ccy": currency,
        "avgPx": "99000",
        "markPx": "100000",
        "last": "100001",
        "lever": "10",
        "mgnMode": "cross",
        "adl": "1",
        "posId": "7001",
        "tradeId": "8001",
        "fee": "-2.4",
        "realizedPnl": "-2.4",
        "closeOrderAlgo": [],
        "cTime": "1797000000000",
    }


def bybit(symbol, side, size, value, index=0, price="150"):
    return {
        "positionIdx": index,
        "riskId": 1,
        "riskLimitValue": "1000000",
        "symbol": symbol,
        "side": side,
        "size": size,
        "avgPrice": price,
        "positionValue": value,
        "markPrice": price,
        "tradeMode": 0,
        "positionStatus": "Normal",
        "autoAddMargin": 1,
        "adlRankIndicator": 2,
        "leverage": "10",
        "tpslMode": "Full",
        "cumRealisedPnl": "-3.1",
        "seq": 5001,
        "isReduceOnly": False,
        "createdTime": "1797000000000",
    }


def hyperliquid(coin, size, price):
    position = {
        "coin": coin,
        "cumFunding": {"allTime": "10.0", "sinceChange": "1.0", "sinceOpen": "10.0"},
        "entryPx": str(price),
        "leverage": {"type": "cross", "value": 10},
        "liquidationPx": None,
        "marginUsed": str(abs(size) * price / 10),
        "maxLeverage": 25,
        "positionValue": str(abs(size) * price),
        "returnOnEquity": "0.0",
        "szi": str(size),
        "unrealizedPnl": "0.0",
    }
    return {"position": position, "type": "oneWay"}


def ccxt(symbol, side, contracts, contract_size, notional):
    return {
        "info": {"instType": "SWAP", "tradeId": "8001"},
        "symbol": symbol,
        "side": side,
        "contracts": contracts,
        "contractSize": contract_size,
        "notional": notional,
        "markPrice": 100000.0,
        "entryPrice": 99000.0,
        "collateral": 500.0,
        "marginMode": "cross",
        "hedged": True,
        "timestamp": 1797000000000,
        "datetime": "2026-12-11T14:40:00.000Z",
        "exitPrice": None,
    }


_BINANCE = [
    binance("ETHUSDT", "LONG", 3, 2500),
    binance("ETHUSDT", "SHORT", -7.125, 2500),
    binance("BTCUSDT", "BOTH", 0.05, 100000),
    binance("ETHUSDC", "BOTH", 9, 2500, "USDC"),
    binance("SOLUSDT", "BOTH", 0, 150),
]
_COIN_MARGINED = binance("ETHUSD_PERP", "BOTH", 50, 2500, "ETH") | {"notional": "0.2"}
_OKX = rows(
    "bePx idxPx imr mmr mgnRatio margin liab liabCcy liqPx liqPenalty interest optVal posCcy upl "
    "uplRatio pnl fundingFee deltaBS deltaPA baseBal quoteBal uTime",
    okx("BTC-USDT-SWAP", "SWAP", "net", "-5", "5000"),
    okx("BTC-USDT-SWAP", "SWAP", "short", "2", "2000"),
    okx("BTC-USD-SWAP", "SWAP", "net", "30", "3000", "BTC"),
    okx("BTC-USDT-270326", "FUTURES", "net", "4", "4000"),
    okx("BTC-USDT", "MARGIN", "net", "0.09", "9000", "BTC"),
)
_BYBIT = rows(
    "positionBalance liqPrice bustPrice positionMM positionIM takeProfit stopLoss trailingStop "
    "unrealisedPnl updatedTime",
    bybit("SOLUSDT", "Sell", "40", "6000", 2),
    bybit("SOLUSDT", "Buy", "10", "1500", 1),
    bybit("SOLPERP", "Buy", "25", "3750"),
    bybit("BTCUSD", "Sell", "300", "0.003", price="100000"),
    bybit("ETHUSDT", "None", "0", ""),
)
_HYPERLIQUID = [hyperliquid("ETH", -2.5, 2500), hyperliquid("HYPE", 100, 40)]
_CCXT = rows(
    "id leverage unrealizedPnl realizedPnl liquidationPrice maintenanceMargin initialMargin "
    "marginRatio lastUpdateTimestamp lastPrice stopLossPrice takeProfitPrice percentage",
    ccxt("BTC/USDT:USDT", "short", 5.0, 0.01, 5000.0),
    ccxt("BTC/USD:BTC", "long", 30.0, 100.0, 0.03),
    ccxt("BTC/USDT:USDT-270326", "long", 4.0, 0.01, 4000.0),
)
_ON_BINANCE = [(1, "short", "4.125"), (2, "long", "0.05")]
_ACCOUNT = {"assets": [{"asset": "USDT", "walletBalance": "900"}], "positions": _BINANCE}

# The venue, its reply, the rows in that, their hedge, and how many stay unhedged.
POSITIONS = {
    "Binance positionRisk": (
        "Binance",
        [*_BINANCE, _COIN_MARGINED],
        [*_BINANCE, _COIN_MARGINED],
        _ON_BINANCE,
        2,
    ),
    "Binance account": ("Binance", _ACCOUNT, _BINANCE, _ON_BINANCE, 1),
    "OKX": ("OKX", {"code": "0", "data": _OKX}, _OKX, [(5, "short", "7000")], 3),
    "Bybit": (
        "Bybit",
        {"retCode": 0, "result": {"list": _BYBIT, "nextPageCursor": ""}},
        _BYBIT,
        [(7, "short", "4500")],
        2,
    ),
    "Hyperliquid": (
        "Hyperliquid",
        {"assetPositions": _HYPERLIQUID, "withdrawable": "90.0"},
        _HYPERLIQUID,
        [(3, "short", "2.5"), (6, "long", "4000")],
        0,
    ),
    "ccxt": ("OKX", _CCXT, _CCXT, [(5, "short", "5000")], 2),
}

HISTORIES = {
    "Binance trades": "Date(UTC),Symbol,Side,Price,Quantity,Amount,Fee,Realized Profit / "
    "2026-12-01 09:00:00,SOLUSDT,BUY,150,40,6000,2.4 USDT,0",
    "Binance closed positions": "Symbol,Margin Mode,Position Side,Entry Price,Avg. Close Price,"
    "Max Open Interest,Closed Vol.,Closing PNL,Opened,Closed,Status / "
    "SOLUSDT,Cross,Long,140,150,40,40,400,2026-12-01 09:00:00,2026-12-02 09:00:00,Closed",
    "Binance userTrades": "symbol,id,orderId,side,price,qty,realizedPnl,commission,time,"
    "positionSide / SOLUSDT,1,2,BUY,150,40,0,2.4,1797000000000,BOTH",
    "OKX bills": "id,Order id,Time,Trade Type,Instrument,Type,Amount,Unit,PL,Fee,Position Change,"
    "Position Balance / 1,2,2026-12-01 09:00:00,Swap,SOL-USDT-SWAP,Buy,40,SOL,0,-2.4,0,0",
    "OKX positions-history": "instId,instType,direction,openAvgPx,closeAvgPx,openMaxPos,"
    "closeTotalPos,realizedPnl,type / SOL-USDT-SWAP,SWAP,long,140,150,40,40,400,2",
    "OKX fills": "instId,side,posSide,fillSz,fillPx,fee,ordId,tradeId,ts / "
    "SOL-USDT-SWAP,buy,net,40,150,-2.4,1,2,1797000000000",
    "Bybit closed P&L": "Contracts,Closing Direction,Qty,Entry Price,Exit Price,Closed P&L / "
    "SOLUSDT,Close Short,40,150,140,400",
    "Bybit trades": "Contracts,Order No.,Direction,Order Type,Filled Qty,Filled Price,Order Price /"
    " SOLUSDT,a1,Long,Market,40,150,151",
    "Bybit transaction log": "Currency,Contract,Type,Direction,Quantity,Position,Filled Price,"
    "Funding,Fee Paid,Cash Flow,Change,Wallet Balance / "
    "USDT,SOLUSDT,TRADE,BUY,40,40,150,0,2.4,0,-2.4,900",
    "Bybit orders": "symbol,orderId,side,qty,price,orderStatus / SOLUSDT,a1,Buy,40,120,New",
    "Hyperliquid trades": "time,coin,dir,px,sz,ntl,fee,closedPnl / "
    "2026-12-01 09:00:00,SOL,Open Long,150,40,6000,2.4,0",
    "Hyperliquid funding": "time,hash,type,coin,usdc,szi,fundingRate / "
    "1797000000000,0x1f,funding,SOL,-0.07,40,0.0000125",
    "ccxt trades": "symbol,side,amount,price,cost,takerOrMaker / "
    "SOL/USDT:USDT,buy,40,150,6000,taker",
    "ccxt closed positions": "symbol,side,contracts,contractSize,info / "
    "SOL/USDT:USDT,long,40,1,{'closedPnl': '400'}",
    "a log of trades": "Date,Symbol,Side,Qty / 2026-12-01,SOLUSDT,Buy,40",
    "fills with no time": "Symbol,Side,Qty,Price,Fee / SOLUSDT,Buy,40,150,2.4",
    "realised PnL": "Symbol,Side,Size,Entry Price,Realized PnL / SOLUSDT,Long,40,140,400",
    "a journal": "Symbol,Side,Size,Status / SOLUSDT,Long,40,Closed",
    "daily snapshots": "Date,Symbol,Side,Size / 2026-12-01,SOLUSDT,Long,40 / "
    "2026-12-02,SOLUSDT,Long,40",
}
