"""The Router calls that Boros's builder makes and its relay reads.

They are coded apart from the product, so that a mistake in its coder or its ABI file shows.
"""

from typing import Any

import eth_abi
from eth_abi.exceptions import DecodingError
from eth_utils.abi import function_signature_to_4byte_selector

_REQUESTS = {
    "placeSingleOrder": "((bool,uint24,uint24,uint8,uint8,uint256,int16),"
    "bool,uint64,bool,uint256,bool,int128)",
    "bulkOrders": "(bool,(uint24,(uint8,uint8,uint256[],int16[]),(uint64[],bool,bool))[],int128[])",
    "bulkCancels": "(bool,uint24,bool,uint64[])",
    "enterExitMarkets": "(bool,bool,uint24[])",
    "cashTransfer": "(uint24,int256)",
    "ammCashTransfer": "(uint24,uint256,bool)",
    "payTreasury": "(bool,uint24,uint256)",
    "addLiquiditySingleCashToAmm": "(bool,uint24,bool,int256,uint256,uint8,int128)",
    "removeLiquiditySingleCashFromAmm": "(bool,uint24,uint256,int256,uint8,int128)",
}
_SELECTORS = {
    name: f"0x{function_signature_to_4byte_selector(f'{name}({request})').hex()}"
    for name, request in _REQUESTS.items()
}
_NAMES = {selector: name for name, selector in _SELECTORS.items()}


def encode(function: str, *fields: Any) -> str:
    return _SELECTORS[function] + eth_abi.abi.encode([_REQUESTS[function]], [fields]).hex()


def decode(calldata: str) -> tuple[str, tuple[Any, ...]]:
    """The function and its request's fields, or "unknown" and none."""
    try:
        function = _NAMES[calldata[:10]]
        return function, eth_abi.abi.decode([_REQUESTS[function]], bytes.fromhex(calldata[10:]))[0]
    except KeyError, DecodingError:
        return "unknown", ()
