"""Wallets for `browser.open` that behave as the two which owners use most.

Import the fixtures `_metamask_host` and `metamask` beside those of browser.py.
"""

import asyncio
import json
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest
from eth_account.messages import encode_typed_data
from eth_utils import keccak, to_checksum_address

from boros_mcp.protocol import safe
from boros_mcp.protocol.abi import Entry
from boros_mcp.protocol.ids import ZERO_ADDRESS, from_hex, to_hex
from boros_mcp.sandbox.actors import KEEPER, OTHER, OWNER, private_key
from boros_mcp.sandbox.npm import npm_package
from boros_mcp.sandbox.safe import LocalSafe
from boros_mcp.venue.rpc import RpcRefused
from tests.support.browser import REJECTED, wallet_host

PROVIDERS = "@metamask/providers@22.1.1"
MIDDLEWARE = "@metamask/eth-json-rpc-middleware@26.0.0"
_BUNDLER = "esbuild@0.28.2"
_NODE_MODULES = {"events": "events@3.3.0", "buffer": "buffer@6.0.3"}
_PROCESS = "var process = {env: {}, nextTick: (f, ...a) => queueMicrotask(() => f(...a))};"
_SIGN_MESSAGE = Entry({"type": "function", "name": "signMessage", "inputs": [{"type": "bytes"}]})
SEND, SIGN = "eth_sendTransaction", "eth_signTypedData_v4"


class _Wallet:
    announces = True
    script = None

    def __init__(self, sandbox):
        self.id, self.pages = uuid.uuid4().hex, []
        self.prompted = []
        self._sandbox, self._chain_id = sandbox, sandbox.network.chain_id
        self._waiting = asyncio.Queue()

    async def next(self):
        """The oldest prompt or proposal that the test has not taken yet."""
        return await asyncio.wait_for(self._waiting.get(), 30)

    async def _read(self, method, params):
        try:
            return {"result": await self._sandbox.ctx.rpc.call(method, *params)}
        except RpcRefused as refused:
            return {"error": {"code": -32601, "message": refused.message}}


@dataclass
class Prompt:
    shown: dict
    reply: asyncio.Future


class MetaMask(_Wallet):
    """With `holds`, each prompt stays open until the test answers it, also across a reload."""

    name = "MetaMask"

    def __init__(self, sandbox, host, bundle, actor=OWNER):
        super().__init__(sandbox)
        self.script = f"{bundle}\ninstallMetaMask({json.dumps(self.id)});"
        self.actor, self.holds = actor, False
        self._host, self._is_connected = host, False
        self._prompts = []

    async def request(self, asked):
        method, chain = asked["method"], hex(self._chain_id)
        self._is_connected |= method == "eth_requestAccounts"
        accounts = [self.actor] if self._is_connected else []
        state = {"accounts": accounts, "chainId": chain, "networkVersion": str(self._chain_id)}
        known = {
            "metamask_getProviderState": state | {"isUnlocked": True, "isConnected": True},
            "eth_accounts": accounts,
            "eth_requestAccounts": accounts,
            # It offers to turn the account into a smart one, which no page of ours may ask for.
            "wallet_getCapabilities": {chain: {"atomic": {"status": "ready"}}},
        }
        if method in known:
            return {"result": known[method]}
        if method not in (SEND, SIGN):
            return await self._read(method, asked.get("params") or [])
        checked = await self._host.ask("validate", self.actor, self._chain_id, asked)
        if "error" in checked:
            return checked
        prompt = Prompt(checked["result"], asyncio.get_running_loop().create_future())
        self._prompts.append(prompt)
        self.prompted.append(method)
        if self.holds:
            self._waiting.put_nowait(prompt)
        else:
            await self.confirm(prompt)
        return await prompt.reply

    async def confirm(self, prompt):
        """It picks its own nonce, whatever the page gave."""
        if "signatureMethod" in prompt.shown:
            reply = await self._host.ask("sign", private_key(self.actor), prompt.shown["data"])
        else:
            own = {name: value for name, value in prompt.shown.items() if name != "nonce"}
            reply = {"result": await self._sandbox.ctx.rpc.call(SEND, own)}
            await self._sandbox.node.mined(reply["result"])
        prompt.reply.set_result(reply)
        return reply.get("result")

    def close(self):
        for prompt in self._prompts:
            if not prompt.reply.done():
                prompt.reply.set_result(REJECTED)


@dataclass
class Proposal:
    transaction: safe.Transaction
    gas: int
    nonce: int


class SafeApp(_Wallet):
    """A real 2-of-3 Safe as the connected account, which answers as Safe's app does.

    A transaction is queued, and the answer is its safeTxHash. A message is answered once enough
    owners have signed it, or with `signs_on_chain` at once, with "0x". Without `batches`, it is
    a wallet that knows no EIP-5792.
    """

    name = "Safe"

    def __init__(self, sandbox, local: LocalSafe):
        super().__init__(sandbox)
        self.safe, self.address = local, local.address
        self.batches, self.signs_on_chain = True, False
        self._nonce = 0
        self._messages = {}

    @classmethod
    async def create(cls, sandbox):
        return cls(sandbox, await LocalSafe.create(sandbox.ctx.rpc, [OWNER, OTHER, KEEPER], 2))

    async def request(self, asked):
        method, params = asked["method"], asked.get("params") or []
        checksummed = to_checksum_address(self.address)
        if method in ("eth_accounts", "eth_requestAccounts"):
            return {"result": [checksummed]}
        if method == "wallet_getCapabilities" and self.batches:
            batching = {hex(self._chain_id): {"atomicBatch": {"supported": True}}}
            return {"result": batching if params[0] == checksummed else {}}
        if method == SEND:
            return {"result": await self._propose([params[0]], int(params[0].get("gas", "0"), 16))}
        if method == "wallet_sendCalls" and self.batches:
            return {"result": {"id": await self._propose(params[0]["calls"], 0)}}
        if method == SIGN:
            return {"result": await self._sign(json.loads(params[1]))}
        return await self._read(method, params)

    async def carry_out(self, waiting=None):
        """The other owners get round to the next proposal or message."""
        waiting = waiting or await self.next()
        if isinstance(waiting, bytes):
            self._messages[waiting].set_result(to_hex(await self.safe.sign_message(waiting)))
            return None
        terms = self._terms(waiting)
        signatures = self.safe.sign(
            await self.safe.read("getTransactionHash", *terms, waiting.nonce)
        )
        call = safe.SAFE.call(self.address, "execTransaction", *terms, signatures)
        return (await self._sandbox.node.send(OTHER, call))["transactionHash"]

    async def reject(self, proposal):
        """With an empty transaction that takes its nonce."""
        await self.carry_out(Proposal(safe.Transaction(self.address), 0, proposal.nonce))

    async def _propose(self, calls, gas):
        whole = [safe.Transaction(c["to"], from_hex(c["data"]), int(c["value"], 16)) for c in calls]
        return await self._queue(safe.batch(whole), gas)

    async def _queue(self, transaction, gas):
        proposal = Proposal(transaction, gas, max(self._nonce, await self.safe.read("nonce")))
        self._nonce = proposal.nonce + 1
        self.prompted.append(SEND)
        self._waiting.put_nowait(proposal)
        terms = self._terms(proposal)
        return to_hex(await self.safe.read("getTransactionHash", *terms, proposal.nonce))

    async def _sign(self, typed):
        message = encode_typed_data(full_message=typed)
        digest = keccak(b"\x19" + message.version + message.header + message.body)
        if self.signs_on_chain:
            library, data = safe.PINNED["SignMessageLib"].address, _SIGN_MESSAGE.encode(digest)
            await self._queue(safe.Transaction(library, data, operation=safe.DELEGATE_CALL), 0)
            return "0x"
        if digest not in self._messages:  # The app knows a message again by its hash.
            self._messages[digest] = asyncio.get_running_loop().create_future()
            self.prompted.append(SIGN)
            self._waiting.put_nowait(digest)
        return await self._messages[digest]

    @staticmethod
    def _terms(proposal):
        sent = proposal.transaction
        what = (sent.to, sent.value, sent.data, sent.operation)
        return (*what, proposal.gas, 0, 0, ZERO_ADDRESS, ZERO_ADDRESS)


def _bundle() -> str:
    aliases = [f"--alias:{name}={npm_package(spec)}" for name, spec in _NODE_MODULES.items()]
    options = ["--bundle", "--minify", "--define:global=globalThis", "--log-level=error"]
    code = subprocess.check_output(
        ["node", npm_package(_BUNDLER) / "bin/esbuild", *options, *aliases],
        input=Path(__file__).with_name("metamask_page.js").read_bytes(),
        cwd=npm_package(PROVIDERS),
    )
    return f"(() => {{ {_PROCESS}\n{code.decode()} }})();"


@pytest.fixture(scope="session")
async def _metamask_host(_chromium):
    async with wallet_host("metamask_background.mjs", MIDDLEWARE) as host:
        yield host, await asyncio.to_thread(_bundle)


@pytest.fixture
async def metamask(_metamask_host, sandbox, browser):
    wallet = MetaMask(sandbox, *_metamask_host)
    yield wallet
    wallet.close()
