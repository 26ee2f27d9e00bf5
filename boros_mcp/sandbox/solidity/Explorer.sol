// SPDX-License-Identifier: MIT
pragma solidity 0.8.28;

import "./router/Router.sol";

/// Summaries of accounts and markets. Those of accounts settle first, so they are not views.
contract Explorer {
    struct PositionInfo {
        uint24 marketId;
        int256 size;
        int256 value;
        int256 liquidationApr;
        int256 initialMargin;
        int256 maintMargin;
        Order[] orders;
    }

    struct DatedPositionInfo {
        uint24 marketId;
        uint32 latestFTime;
        int256 size;
        int256 value;
        int256 liquidationApr;
        int256 initialMargin;
        int256 maintMargin;
        Order[] orders;
    }

    struct UserInfo {
        int256 cash;
        PositionInfo[] positions;
        int256 spareInitial;
        int256 spareMaint;
    }
    struct DatedUserInfo {
        int256 cash;
        DatedPositionInfo[] positions;
        int256 spareInitial;
        int256 spareMaint;
    }

    struct MarketInfo {
        string name;
        string symbol;
        bool isIsolatedOnly;
        uint16 tokenId;
        uint24 marketId;
        uint32 maturity;
        uint8 tickStep;
        uint16 iTickThresh;
        bool isMatured;
        int256 impliedApr;
        int256 markApr;
        int256 underlyingApr;
        uint32 nextSettleTime;
    }

    MarketHub public immutable MARKET_HUB;
    address public immutable ROUTER;

    constructor(MarketHub hub) {
        (MARKET_HUB, ROUTER) = (hub, hub.ROUTER());
    }

    function getUserInfo(bytes26 user) public returns (UserInfo memory info) {
        (info.cash, , ) = MARKET_HUB.settleAllAndGet(user, MarginKind.NONE, 0);
        (info.spareInitial, info.spareMaint) = (info.cash, info.cash);
        uint24[] memory ids = MARKET_HUB.getEnteredMarkets(user);
        info.positions = new PositionInfo[](ids.length);
        for (uint256 i; i < ids.length; i++) {
            PositionInfo memory position = info.positions[i];
            Market market = _market(ids[i]);
            position.marketId = ids[i];
            position.size = market.getSignedSizeNoSettle(user);
            position.value = market.calcPositionValueNoSettle(user);
            position.initialMargin = market.calcMarginNoSettle(user, MarginKind.INITIAL);
            position.maintMargin = market.calcMarginNoSettle(user, MarginKind.MAINTENANCE);
            position.orders = market.getAllOpenOrders(user);
            info.spareInitial += position.value - position.initialMargin;
            info.spareMaint += position.value - position.maintMargin;
        }
        for (uint256 i; i < ids.length; i++) {
            PositionInfo memory position = info.positions[i];
            if (abs(position.size) < 1000) continue;
            int256 cushion = info.spareMaint - position.value + position.maintMargin;
            position.liquidationApr = _liquidationRate(
                _market(ids[i]),
                user,
                position.size,
                cushion
            );
        }
    }

    function getUserInfoV2(bytes26 user) external returns (DatedUserInfo memory) {
        UserInfo memory info = getUserInfo(user);
        DatedPositionInfo[] memory dated = new DatedPositionInfo[](info.positions.length);
        for (uint256 i; i < dated.length; i++) {
            PositionInfo memory p = info.positions[i];
            dated[i] = DatedPositionInfo(
                p.marketId,
                _market(p.marketId).getLatestFTime(),
                p.size,
                p.value,
                p.liquidationApr,
                p.initialMargin,
                p.maintMargin,
                p.orders
            );
        }
        return DatedUserInfo(info.cash, dated, info.spareInitial, info.spareMaint);
    }

    function getUserInfoAfterPlaceOrder(
        bytes26 user,
        uint24 marketId,
        uint24 ammId,
        Side side,
        TimeInForce tif,
        uint256 size,
        int16 tick,
        int128 rate
    )
        external
        returns (
            UserInfo memory before,
            UserInfo memory later,
            uint256 matched,
            int256 marginRequired
        )
    {
        OrderDesk.SingleOrder memory request;
        request.desiredMatchRate = rate;
        request.order.tick = tick;
        request.order.size = size;
        request.order.tif = tif;
        request.order.side = side;
        request.order.ammId = ammId;
        request.order.marketId = marketId;
        request.order.cross = marketIdOf(user) == CROSS;
        (later, matched) = _preview(user, request);
        before = getUserInfo(user);
        marginRequired = max(before.spareInitial - later.spareInitial, 0);
    }

    function getMarketInfo(uint24 marketId) external view returns (MarketInfo memory info) {
        Market market = _market(marketId);
        Descriptor memory fixedInfo = market.descriptor();
        FIndexOracle oracle = FIndexOracle(market.getMarketConfig().fIndexOracle);
        (info.name, info.symbol, info.marketId) = (market.name(), market.symbol(), marketId);
        (info.isIsolatedOnly, info.tokenId) = (fixedInfo.isIsolatedOnly, fixedInfo.tokenId);
        (info.tickStep, info.iTickThresh) = (fixedInfo.tickStep, fixedInfo.iTickThresh);
        (info.maturity, info.isMatured) = (fixedInfo.maturity, market.timeToMaturity() == 0);
        (info.impliedApr, info.markApr, , ) = market.getImpliedRate();
        (info.underlyingApr, info.nextSettleTime) = (
            oracle.latestAnnualizedRate(),
            oracle.nextFIndexUpdateTime()
        );
    }

    function _market(uint24 marketId) private view returns (Market) {
        return Market(MARKET_HUB.marketIdToAddress(marketId));
    }

    function _preview(
        bytes26 user,
        OrderDesk.SingleOrder memory request
    ) private returns (UserInfo memory, uint256) {
        Batching.SimulatedCall[] memory calls = new Batching.SimulatedCall[](2);
        calls[0] = Batching.SimulatedCall(
            bytes21(user),
            ROUTER,
            abi.encodeCall(OrderDesk.placeSingleOrder, request)
        );
        calls[1] = Batching.SimulatedCall(
            bytes21(user),
            address(this),
            abi.encodeCall(this.getUserInfo, user)
        );
        (bytes[] memory results, ) = Router(ROUTER).batchSimulate(calls);
        return (abi.decode(results[1], (UserInfo)), abi.decode(results[0], (uint256)));
    }

    /// The mark at which `cushion` plus the position's value equals its maintenance margin, or 0.
    /// That margin is flat while the mark is within the rate floor, and linear on either side.
    function _liquidationRate(
        Market market,
        bytes26 user,
        int256 size,
        int256 cushion
    ) private view returns (int256) {
        int256 left = market.timeToMaturity();
        if (left == 0) return 0;
        Slopes memory slopes = _slopes(market, user, size, left);
        if (slopes.value != 0) {
            int256 rate = ((slopes.flatMargin - cushion) * ONE) / slopes.value;
            if (abs(rate) <= slopes.floor) return rate;
        }
        for (int256 sign = 1; sign >= -1; sign -= 2) {
            int256 slope = slopes.value - sign * slopes.margin;
            if (slope == 0) continue;
            int256 rate = (-cushion * ONE) / slope;
            if (rate * sign > slopes.floor && !(slopes.nearMaturity && size * sign > 0))
                return rate;
        }
        return 0;
    }

    /// How a position's value and margin change with the mark.
    struct Slopes {
        int256 value;
        int256 margin;
        int256 floor;
        int256 flatMargin;
        bool nearMaturity;
    }

    function _slopes(
        Market market,
        bytes26 user,
        int256 size,
        int256 left
    ) private view returns (Slopes memory slopes) {
        (, uint64 kMM) = market.getMarginFactor(user);
        int256 threshold = signed(market.getMarketConfig().tThresh);
        int256 horizon = max(left, threshold);
        slopes.floor = market.rateAtTick(int16(market.descriptor().iTickThresh));
        slopes.value = (size * left) / YEAR;
        slopes.margin = (((abs(size) * signed(kMM)) / ONE) * horizon) / YEAR;
        slopes.flatMargin =
            (((((abs(size) * slopes.floor) / ONE) * signed(kMM)) / ONE) * horizon) / YEAR;
        slopes.nearMaturity = left < (threshold * signed(kMM)) / ONE;
    }
}
