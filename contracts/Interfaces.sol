// SPDX-License-Identifier: MIT
pragma solidity 0.8.28;

// What the guard uses of Safe's and Boros's ABIs.

enum Side { LONG, SHORT }
enum TimeInForce { GTC, IOC, FOK, ALO, SOFT_ALO }

struct Order { bool cross; uint24 marketId; uint24 ammId; Side side; TimeInForce tif; uint256 size; int16 tick; }
struct SingleOrder { Order order; bool enter; uint64 replaces; bool exit; uint256 cashIn; bool cashOut; int128 worstRate; }
struct Orders { TimeInForce tif; Side side; uint256[] sizes; int16[] ticks; }
struct Cancels { uint64[] ids; bool all; bool strict; }
struct Bulk { uint24 marketId; Orders orders; Cancels cancels; }
struct Bulks { bool cross; Bulk[] bulks; int128[] worstRates; }
struct BulkCancels { bool cross; uint24 marketId; bool all; uint64[] ids; }
struct EnterExit { bool cross; bool isEnter; uint24[] marketIds; }

interface IRouter {
    function placeSingleOrder(SingleOrder calldata request) external;
    function bulkOrders(Bulks calldata request) external;
    function bulkCancels(BulkCancels calldata request) external;
    function enterExitMarkets(EnterExit calldata request) external;
}

interface IMarket {
    /// The first two of its results.
    function descriptor() external view returns (bool isolatedOnly, uint16 tokenId);
    function getSignedSizeNoSettle(bytes26 account) external view returns (int256);
    /// Boros returns uint256. Decoding refuses a sum that does not fit.
    function getPendingSizes(bytes26 account) external view returns (uint128 longs, uint128 shorts);
}

interface IMarketHub {
    function marketIdToAddress(uint24 marketId) external view returns (IMarket);
}

interface ISafe {
    function isModuleEnabled(address module) external view returns (bool);
    /// Operation 0 is a call.
    function execTransactionFromModuleReturnData(address to, uint256 value, bytes calldata data, uint8 operation)
        external returns (bool success, bytes memory result);
}
