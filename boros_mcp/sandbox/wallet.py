"""The built-in wallet: a JSON-RPC endpoint that signs and sends as the sandbox's owner."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web
from eth_abi.exceptions import EncodingError, ParseError
from eth_account.messages import SignableMessage, encode_defunct, encode_typed_data
from eth_utils.exceptions import ValidationError

from boros_mcp.sandbox.actors import OWNER, signer
from boros_mcp.sandbox.node import Node

Message = dict[str, Any]

# EIP-1193 and EIP-3326
_UNAUTHORIZED = 4100
_UNKNOWN_CHAIN = 4902
_INVALID_PARAMS = -32602
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)
_UNSIGNABLE = (EncodingError, ParseError, ValidationError)


class _Refused(Exception):
    def __init__(self, code: int, message: str) -> None:
        self.error = {"code": code, "message": message}


class Wallet:
    """It signs messages itself. Transactions and reads pass unchanged to anvil."""

    def __init__(
        self, forward: Callable[[bytes], Awaitable[bytes]], node: Node, chain_id: int
    ) -> None:
        self._forward = forward
        self._node = node
        self._chain_id = chain_id

    async def handle(self, request: web.Request) -> web.Response:
        call: Message = {}
        try:
            call = {"jsonrpc": "2.0", "id": None, "params": [], **await request.json()}
            reply = await self._answer(call)
        except _Refused as refusal:
            reply = {"error": refusal.error}
        except _MALFORMED + _UNSIGNABLE:
            reply = {"error": {"code": _INVALID_PARAMS, "message": "The request is malformed."}}
        return web.json_response({**reply, "jsonrpc": "2.0", "id": call.get("id")})

    async def _answer(self, call: Message) -> Message:
        params = call["params"]
        match call["method"]:
            case "eth_accounts" | "eth_requestAccounts":
                return {"result": [OWNER]}
            case "wallet_switchEthereumChain":
                self._check_chain(params[0]["chainId"])
                return {"result": None}
            case "personal_sign":
                _check_signer(params[1])
                return _signed(encode_defunct(hexstr=params[0]))
            case "eth_signTypedData_v4":
                _check_signer(params[0])
                typed = json.loads(params[1]) if isinstance(params[1], str) else params[1]
                self._check_chain(typed["domain"].get("chainId", self._chain_id))
                return _signed(encode_typed_data(full_message=typed))
            case "eth_sendTransaction":
                params = [{"from": OWNER, **params[0]}]
                _check_signer(params[0]["from"])
                self._check_chain(params[0].get("chainId", self._chain_id))
                # As a real wallet does, refuse what would revert. Then answer once it is mined.
                estimate = await self._pass_on("eth_estimateGas", params)
                if "error" in estimate:
                    return estimate
                sent = await self._pass_on("eth_sendTransaction", params)
                if "result" in sent:
                    await self._node.mined(sent["result"])
                return sent
            case method if not _is_read(method):
                raise _Refused(_UNAUTHORIZED, f"The built-in wallet does not offer {method}.")
        return await self._pass_on(call["method"], params)

    async def _pass_on(self, method: str, params: list[Any]) -> Message:
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        reply: Message = json.loads(await self._forward(json.dumps(call).encode()))
        return reply

    def _check_chain(self, chain_id: int | str) -> None:
        if int(str(chain_id), 0) != self._chain_id:
            raise _Refused(_UNKNOWN_CHAIN, "The built-in wallet works only on the sandbox's chain.")


def _signed(message: SignableMessage) -> Message:
    return {"result": signer(OWNER).sign_message(message).signature.to_0x_hex()}


def _check_signer(address: str) -> None:
    if address.lower() != OWNER:
        raise _Refused(_UNAUTHORIZED, f"The built-in wallet holds only {OWNER}.")


def _is_read(method: str) -> bool:
    return method.startswith("eth_get") or method in {
        "eth_blockNumber",
        "eth_call",
        "eth_chainId",
        "eth_estimateGas",
        "eth_gasPrice",
        "net_version",
    }
