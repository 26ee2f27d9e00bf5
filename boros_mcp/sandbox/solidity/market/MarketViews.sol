// SPDX-License-Identifier: MIT
pragma solidity 0.8.28;

import "./Trading.sol";

/// The rest of Boros's read functions on a market.
abstract contract MarketViews is Trading {
    function descriptor() external view returns (Descriptor memory) {
        return info;
    }

    function getMarketConfig() external view returns (MarketConfig memory) {
        return config;
    }

    function getOI() external view returns (int256) {
        return openInterest;
    }

    function getLatestFTime() external view returns (uint32) {
        return info.latestFTime;
    }

    function getLatestFIndex() external view returns (bytes26) {
        return packIndex(indexes[_currentPeriod()]);
    }

    function getImpliedRate()
        external
        view
        returns (int256 lastTraded, int256 mark, uint32 tradedAt, uint32 window)
    {
        return (lastTradedRate, getMarkRateView(), lastTradedTime, markWindow);
    }

    function getSignedSizeNoSettle(bytes26 user) external view returns (int256) {
        return positions[user].size;
    }

    function getPendingSizes(bytes26 user) external view returns (int256 long, int256 short) {
        return (positions[user].quotes[Side.LONG].size, positions[user].quotes[Side.SHORT].size);
    }

    function getDelevLiqNonce(bytes26 user) external view returns (uint24) {
        return positions[user].timesForced;
    }

    function getOrder(uint64 id) public view returns (Order memory order) {
        (Side side, uint256 rank, uint256 place) = splitOrderId(id);
        Level storage level = books[side].levels[rank];
        if (place >= level.queue.length) return order;
        Resting storage resting = level.queue[place];
        order.size = uint128(resting.size);
        if (order.size == 0) return order;
        order.status = place < level.head ? OrderStatus.FILLED : OrderStatus.OPEN;
        (order.id, order.maker, order.rate) = (id, resting.maker, level.rate);
    }

    function getAllOpenOrders(bytes26 user) external view returns (Order[] memory orders) {
        uint64[] memory longs = positions[user].quotes[Side.LONG].ids;
        uint64[] memory shorts = positions[user].quotes[Side.SHORT].ids;
        orders = new Order[](longs.length + shorts.length);
        uint256 count;
        for (uint256 i; i < orders.length; i++) {
            Order memory order = getOrder(i < longs.length ? longs[i] : shorts[i - longs.length]);
            if (order.status == OrderStatus.OPEN) orders[count++] = order;
        }
        assembly {
            mstore(orders, count)
        }
    }

    /// The levels behind `afterTick`. The side's worst possible tick means "from the best".
    function getNextNTicks(
        Side side,
        int16 afterTick,
        uint256 limit
    ) external view returns (int16[] memory ticks, int256[] memory sizes) {
        Book storage book = books[side];
        (ticks, sizes) = (new int16[](limit), new int256[](limit));
        uint256 rank = book.firstFrom((rankOfTick(side, afterTick) + 1) % NO_RANK);
        uint256 count;
        for (; count < limit && rank != NO_RANK; rank = book.firstFrom(rank + 1)) {
            ticks[count] = tickOfRank(side, rank);
            sizes[count++] = book.levels[rank].total;
        }
        assembly {
            mstore(ticks, count)
            mstore(sizes, count)
        }
    }

    /// The first level at or behind `rank`, for the router's walk down the book. Size 0 is none.
    function levelFrom(
        Side side,
        uint256 rank
    ) external view returns (uint256, int256 size, int256 rate) {
        rank = books[side].firstFrom(rank);
        return (rank, books[side].levels[rank].total, books[side].levels[rank].rate);
    }
}
