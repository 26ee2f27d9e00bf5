// SPDX-License-Identifier: MIT
pragma solidity 0.8.28;

import "./Interfaces.sol";

/// A Safe module that lets one key trade the Safe's Boros account within the Safe's limits.
/// It holds nothing and cannot be upgraded. `_forward` is the only place where it moves the Safe.
/// Orders are judged after they ran, when Boros has settled the account: a refusal undoes them.
contract BorosGuard {
    /// Rates are the market's ticks, which rise with the rate. Sizes have 18 decimals.
    struct Limit {
        uint24 marketId;
        bool cross; // The one margin account in which the key may trade this market.
        int16 closeLow; // No short below this tick, even to close.
        int16 low; // No other short below this one.
        int16 high; // No long above this tick, except to close.
        int16 closeHigh; // No long above this one at all.
        uint128 dailySize; // The allowance, which refills evenly over a day.
        uint128 cap; // On the position plus the resting orders, for each side.
    }
    struct Listing {
        IMarket market;
        uint16 tokenId;
        Limit limit;
    }
    struct Spending {
        uint128 size;
        uint64 time;
    }
    struct Standing {
        Limit limit;
        uint256 allowance;
        int256 longRoom;
        int256 shortRoom;
    }

    ISafe public immutable safe;
    address public immutable router;
    IMarketHub public immutable marketHub;

    address public key;
    uint64 public expiry;
    uint24[] private marketIds;
    mapping(uint24 marketId => Listing) private listings;
    // Kept apart from the listings, so that new limits do not refill the allowance.
    mapping(uint24 marketId => Spending) private spendings;

    event KeySet(address indexed key, uint64 expiry);
    event LimitsSet(Limit[] limits);

    error GuardNotSafe();
    error GuardNotKey();
    error GuardKeyExpired();
    error GuardDeadlinePassed();
    error GuardCallNotAllowed(bytes4 selector);
    error GuardCashMoveNotAllowed();
    error GuardMarketNotAllowed(uint24 marketId);
    error GuardMarketRepeated(uint24 marketId);
    error GuardMarginModeNotAllowed(uint24 marketId);
    error GuardCorridorUnordered(uint24 marketId);
    error GuardOutsideCorridor(uint24 marketId, int16 tick, int16 bound);
    error GuardAllowanceExceeded(uint24 marketId, uint256 size, uint256 allowance);
    error GuardCapExceeded(uint24 marketId, uint256 excess);

    constructor(ISafe safe_, address router_, IMarketHub marketHub_) {
        (safe, router, marketHub) = (safe_, router_, marketHub_);
    }

    /// Replaces the key. The zero address revokes it.
    function setKey(address key_, uint64 expiry_) external {
        require(msg.sender == address(safe), GuardNotSafe());
        (key, expiry) = (key_, expiry_);
        emit KeySet(key_, expiry_);
    }

    /// Replaces all limits: a market that is left out can no longer be traded.
    function setLimits(Limit[] calldata limits) external {
        require(msg.sender == address(safe), GuardNotSafe());
        for (uint256 i = 0; i < marketIds.length; i++) delete listings[marketIds[i]];
        delete marketIds;
        for (uint256 i = 0; i < limits.length; i++) {
            Limit calldata it = limits[i];
            bool ordered = it.closeLow <= it.low && it.low <= it.high && it.high <= it.closeHigh;
            require(ordered, GuardCorridorUnordered(it.marketId));
            require(address(listings[it.marketId].market) == address(0), GuardMarketRepeated(it.marketId));
            IMarket market = marketHub.marketIdToAddress(it.marketId);
            (, uint16 tokenId) = market.descriptor();
            listings[it.marketId] = Listing(market, tokenId, it);
            marketIds.push(it.marketId);
        }
        emit LimitsSet(limits);
    }

    /// Runs Router calls as the Safe, all or none, and returns what each returned.
    function execute(bytes[] calldata calls, uint64 deadline) external returns (bytes[] memory out) {
        require(msg.sender == key, GuardNotKey());
        require(block.timestamp < expiry, GuardKeyExpired());
        require(block.timestamp <= deadline, GuardDeadlinePassed());
        out = new bytes[](calls.length);
        for (uint256 i = 0; i < calls.length; i++) {
            bytes4 selector = bytes4(calls[i]);
            bytes calldata body = calls[i][4:];
            if (selector == IRouter.placeSingleOrder.selector) out[i] = _single(body);
            else if (selector == IRouter.bulkOrders.selector) out[i] = _bulks(body);
            else if (selector == IRouter.enterExitMarkets.selector) out[i] = _enterOrExit(body);
            else if (selector == IRouter.bulkCancels.selector) out[i] = _forward(calls[i]);
            else revert GuardCallNotAllowed(selector);
        }
    }

    /// As the Router's `agentExpiry`: zero for a key that has no power.
    function expiryOf(address key_) external view returns (uint256) {
        return key_ == key && safe.isModuleEnabled(address(this)) ? expiry : 0;
    }

    /// What the key may still do. Room can be understated until Boros next settles the account.
    function status() external view returns (address, uint64, bool, Standing[] memory markets) {
        markets = new Standing[](marketIds.length);
        for (uint256 i = 0; i < markets.length; i++) {
            Listing memory listing = listings[marketIds[i]];
            markets[i].limit = listing.limit;
            markets[i].allowance = listing.limit.dailySize - _spent(listing.limit);
            (, markets[i].longRoom) = _exposure(listing, Side.LONG);
            (, markets[i].shortRoom) = _exposure(listing, Side.SHORT);
        }
        return (key, expiry, safe.isModuleEnabled(address(this)), markets);
    }

    function _single(bytes calldata body) private returns (bytes memory result) {
        SingleOrder memory request = abi.decode(body, (SingleOrder));
        // Moving cash away from a position would bring it closer to liquidation.
        require(request.cashIn == 0, GuardCashMoveNotAllowed());
        require(!request.cashOut, GuardCashMoveNotAllowed());
        Order memory order = request.order;
        Listing memory listing = _listing(order.marketId, order.cross);
        result = _forward(abi.encodeCall(IRouter.placeSingleOrder, (request)));

        // A close leaves nothing on the book and no position on its own side. All that it
        // filled therefore reduced a position, which took allowance when it was opened.
        int256 position = _checkCap(listing, order.side);
        bool immediate = order.tif == TimeInForce.IOC || order.tif == TimeInForce.FOK;
        bool closes = immediate && position <= 0;
        _checkTick(listing.limit, order.side, order.tick, closes);
        if (!closes) _spend(listing.limit, order.size);
    }

    /// Never a close: the position between two bulks cannot be seen from here.
    function _bulks(bytes calldata body) private returns (bytes memory result) {
        Bulks memory request = abi.decode(body, (Bulks));
        result = _forward(abi.encodeCall(IRouter.bulkOrders, (request)));
        for (uint256 i = 0; i < request.bulks.length; i++) {
            Orders memory orders = request.bulks[i].orders;
            if (orders.sizes.length == 0) continue; // It only cancels.
            Listing memory listing = _listing(request.bulks[i].marketId, request.cross);
            uint256 total = 0;
            for (uint256 j = 0; j < orders.sizes.length; j++) {
                _checkTick(listing.limit, orders.side, orders.ticks[j], false);
                total += orders.sizes[j];
            }
            _checkCap(listing, orders.side);
            _spend(listing.limit, total);
        }
    }

    /// Entering costs a fee. Leaving is free, and Boros refuses it while anything is open.
    function _enterOrExit(bytes calldata body) private returns (bytes memory) {
        EnterExit memory request = abi.decode(body, (EnterExit));
        for (uint256 i = 0; request.isEnter && i < request.marketIds.length; i++) {
            _listing(request.marketIds[i], request.cross);
        }
        return _forward(abi.encodeCall(IRouter.enterExitMarkets, (request)));
    }

    /// Always to the Router, with no ether, by a plain call. Boros's own error is passed on.
    function _forward(bytes memory data) private returns (bytes memory) {
        (bool ok, bytes memory result) = safe.execTransactionFromModuleReturnData(router, 0, data, 0);
        if (ok) return result;
        assembly ("memory-safe") {
            revert(add(result, 32), mload(result))
        }
    }

    function _listing(uint24 marketId, bool cross) private view returns (Listing memory listing) {
        listing = listings[marketId];
        require(address(listing.market) != address(0), GuardMarketNotAllowed(marketId));
        require(listing.limit.cross == cross, GuardMarginModeNotAllowed(marketId));
    }

    /// Only the costly direction is bounded: a long may bid as low as it likes.
    function _checkTick(Limit memory limit, Side side, int16 tick, bool closes) private pure {
        if (side == Side.LONG) {
            int16 highest = closes ? limit.closeHigh : limit.high;
            require(tick <= highest, GuardOutsideCorridor(limit.marketId, tick, highest));
        } else {
            int16 lowest = closes ? limit.closeLow : limit.low;
            require(tick >= lowest, GuardOutsideCorridor(limit.marketId, tick, lowest));
        }
    }

    /// Closes pass here too: one that left large orders behind would let them exceed the cap.
    function _checkCap(Listing memory listing, Side side) private view returns (int256) {
        (int256 position, int256 room) = _exposure(listing, side);
        if (room < 0) revert GuardCapExceeded(listing.limit.marketId, uint256(-room));
        return position;
    }

    /// The position, positive if it is on `side`, and what the cap leaves for that side.
    function _exposure(Listing memory listing, Side side) private view returns (int256, int256) {
        uint24 scope = listing.limit.cross ? type(uint24).max : listing.limit.marketId;
        bytes26 account = bytes26(abi.encodePacked(safe, uint8(0), listing.tokenId, scope));
        int256 position = listing.market.getSignedSizeNoSettle(account);
        (uint128 longs, uint128 shorts) = listing.market.getPendingSizes(account);
        if (side == Side.SHORT) position = -position;
        uint256 resting = side == Side.LONG ? longs : shorts;
        return (position, int256(uint256(listing.limit.cap)) - position - int256(resting));
    }

    /// An order takes its whole size when it is placed. A cancel gives nothing back.
    function _spend(Limit memory limit, uint256 size) private {
        uint256 spent = _spent(limit);
        uint256 allowance = limit.dailySize - spent;
        require(size <= allowance, GuardAllowanceExceeded(limit.marketId, size, allowance));
        spendings[limit.marketId] = Spending(uint128(spent + size), uint64(block.timestamp));
    }

    /// At most one daily size, so that a day refills it even after the Safe has lowered that size.
    function _spent(Limit memory limit) private view returns (uint256) {
        Spending memory last = spendings[limit.marketId];
        if (last.size > limit.dailySize) last.size = limit.dailySize;
        uint256 refilled = (limit.dailySize * (block.timestamp - last.time)) / 1 days;
        return last.size > refilled ? last.size - refilled : 0;
    }
}
