"""The parts that anvil's ten unlocked accounts play. Their keys are public knowledge."""

import sys
from functools import cache

from eth_account import Account
from eth_account.hdaccount import key_from_seed, seed_from_mnemonic
from eth_account.signers.local import LocalAccount

# A dependency of eth-account raises the limit so far that deeply nested JSON crashes the process.
sys.setrecursionlimit(1000)

ACTORS = (
    ADMIN := "0xf39fd6e51aad88f6f4ce6ab8827279cfffb92266",
    RELAYER := "0x70997970c51812dc3a010c7d01b50e0d17dc79c8",
    MAKER := "0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc",
    OWNER := "0x90f79bf6eb2c4f870365e785982e1f101e93b906",
    AGENT := "0x15d34aaf54267db7d7c367839aaf71a00a2c6a65",
    OTHER := "0x9965507d1a55bcc2695c58ba16fb37d819b0a4dc",
    OTHER_AGENT := "0x976ea74026e726554db657fa54763abd0c3a0aa9",
    VALIDATOR := "0x14dc79964da2c08b23698b3d3cc7ca32193d9955",
    KEEPER := "0x23618e81e3f5cdf7f54c3d65f7fbc0abf5b21e8f",
    TREASURY := "0xa0ee7a142d267c1f36714e4a8f75612f20a79720",
)

_ANVIL_MNEMONIC = "test " * 11 + "junk"


@cache
def private_key(actor: str) -> str:
    seed = seed_from_mnemonic(_ANVIL_MNEMONIC, "")
    return "0x" + key_from_seed(seed, f"m/44'/60'/0'/0/{ACTORS.index(actor)}").hex()


def signer(actor: str) -> LocalAccount:
    account: LocalAccount = Account.from_key(private_key(actor))
    return account
