"""The Safe that holds a guarded account's funds, and the checks of its code."""

from dataclasses import dataclass
from itertools import count

from eth_hash.auto import keccak

from boros_mcp.protocol import safe
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.guard import GuardRecipe, GuardStatus
from boros_mcp.protocol.ids import ZERO_ADDRESS, from_hex, to_hex
from boros_mcp.protocol.reverts import Revert
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.safes import SafeState, read_guard, read_safe

_NEEDED = (
    safe.SINGLETON,
    safe.PROXY_FACTORY,
    safe.FALLBACK_HANDLER,
    safe.MULTI_SEND_CALL_ONLY,
    safe.CREATE2_DEPLOYER,
)
# Fixed, so that an owner who starts again, even on another computer, finds the same Safes.
_FIRST_SALT = int.from_bytes(keccak(b"boros-mcp guarded account")[:8])
_FIRST_MODULE, _MOST_MODULES = "0x" + "1".zfill(40), 20


@dataclass(frozen=True)
class Home:
    recipe: GuardRecipe
    state: SafeState
    creation: Call | None = None  # Of a Safe that is yet to be made.
    guard: GuardStatus | None = None
    other_modules: tuple[str, ...] = ()

    @property
    def address(self) -> str:
        return self.recipe.safe

    @property
    def key(self) -> str | None:
        """Its guard's, even if it has expired, because its holder may mean to renew it."""
        guard = self.guard
        return guard.key if guard and guard.enabled and guard.key != ZERO_ADDRESS else None


async def check_pinned_code(chain: Chain) -> None:
    _, codes = await chain.ask(*(("eth_getCode", [each.address, "latest"]) for each in _NEEDED))
    for pinned, code in zip(_NEEDED, codes, strict=True):
        if not pinned.is_code(from_hex(code)):
            raise BorosError(
                "WRONG_CHAIN",
                f"The code at {pinned.address} is not {pinned.name} as it was published, so no "
                "guarded account is set up.",
                hint=f"Check that the RPC is a node of {chain.network.name}.",
            )


async def existing(chain: Chain, address: str) -> Home:
    """Any contract can answer as a Safe does, so its code decides."""
    state = await read_safe(chain, address)
    if state is None or not await _has_safes_code(chain, address):
        raise BorosError(
            "INVALID_PARAMS",
            f"{address} is not a Safe of version {' or '.join(safe.VERSIONS)} "
            f"on {chain.network.name}.",
            hint="Check the address, or leave it empty for a new Safe.",
        )
    recipe = GuardRecipe(chain.network, address)
    listing = safe.SAFE.call(address, "getModulesPaginated", _FIRST_MODULE, _MOST_MODULES)
    ((modules, _),) = await chain.read(listing)
    others = tuple(each.lower() for each in modules if each.lower() != recipe.guard.address)
    return Home(recipe, state, None, await read_guard(chain, recipe.guard), others)


async def own(chain: Chain, wallet: str) -> list[Home]:
    """The Safes that this program has made for the wallet, and last the one it would make next."""
    factory, made = safe.PROXY_FACTORY.address, []
    (proxy_code,) = await chain.read(safe.SAFE.call(factory, "proxyCreationCode"))
    for salt in count(_FIRST_SALT):
        creation = safe.creation([wallet], 1, salt)
        address = safe.address_of(creation, proxy_code)
        if (state := await read_safe(chain, address)) is None:
            break
        if wallet in state.signers:  # Otherwise the owner has handed it on.
            made.append(await existing(chain, address))
    return [*made, Home(GuardRecipe(chain.network, address), SafeState((wallet,), 1, 0), creation)]


async def _has_safes_code(chain: Chain, address: str) -> bool:
    asked = {"to": address, "data": to_hex(safe.MASTER_COPY)}
    try:
        _, (proxy, word) = await chain.ask(
            ("eth_getCode", [address, "latest"]), ("eth_call", [asked, "latest"])
        )
    except Revert:
        return False
    singleton = await chain.code_at("0x" + word[2:].zfill(40)[-40:])
    return safe.is_published(from_hex(proxy), singleton)
