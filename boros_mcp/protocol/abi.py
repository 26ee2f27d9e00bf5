"""Encodes calls and decodes results with the ABIs in contracts_abi/.

Structs go in as dicts or tuples and come out as dicts, keyed by the ABI's own names.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from eth_hash.auto import keccak

from boros_mcp.assets import ABI_DIR
from boros_mcp.protocol.codec import CODEC
from boros_mcp.protocol.ids import from_hex

Parameter = Mapping[str, Any]
NO_ACCOUNT = bytes(21)
# Most of a reply repeats the last one, such as a market's settings, and decoding is slow.
_REMEMBERED = 1024
_LONGEST_REMEMBERED = 4096
_decode_short = lru_cache(_REMEMBERED)(CODEC.decode)


def _type_text(parameter: Parameter) -> str:
    kind: str = parameter["type"]
    if "components" not in parameter:
        return kind
    return f"({','.join(map(_type_text, parameter['components']))}){kind.removeprefix('tuple')}"


def _positional(parameter: Parameter, value: Any) -> Any:
    if "components" not in parameter:
        return value
    members = parameter["components"]

    def struct(fields: Any) -> tuple[Any, ...]:
        if isinstance(fields, Mapping):
            fields = [fields[member["name"]] for member in members]
        return tuple(_positional(m, field) for m, field in zip(members, fields, strict=True))

    return [struct(row) for row in value] if parameter["type"].endswith("]") else struct(value)


def _naming(parameter: Parameter) -> Callable[[Any], Any] | None:
    """What turns a decoded value into ours, unless it is that already."""
    if "components" not in parameter:
        return str.lower if parameter["type"] == "address" else None
    names = [member["name"] for member in parameter["components"]]
    members = _Layout(parameter["components"])

    def struct(fields: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(names, members.named(fields), strict=True))

    return (lambda rows: [*map(struct, rows)]) if parameter["type"].endswith("]") else struct


class _Layout:
    """A list of parameters."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self._parameters = parameters
        self.types = tuple(map(_type_text, parameters))

    @cached_property
    def _namings(self) -> list[tuple[int, Callable[[Any], Any]]]:
        return [(i, name) for i, name in enumerate(map(_naming, self._parameters)) if name]

    def named(self, decoded: Sequence[Any]) -> list[Any]:
        values = list(decoded)
        for index, name in self._namings:
            values[index] = name(values[index])
        return values

    def decode(self, data: bytes) -> list[Any]:
        decode = _decode_short if len(data) <= _LONGEST_REMEMBERED else CODEC.decode
        return self.named(decode(self.types, data))


class Entry:
    """One function, event or error."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        self.kind: str = description["type"]
        self.name: str = description["name"]
        self.inputs: Sequence[Parameter] = description["inputs"]
        self.outputs: Sequence[Parameter] = description.get("outputs", ())
        self._input, self._output = _Layout(self.inputs), _Layout(self.outputs)
        self.signature = f"{self.name}({','.join(self._input.types)})"

    @cached_property
    def topic(self) -> bytes:
        return keccak(self.signature.encode())

    @property
    def selector(self) -> bytes:
        return self.topic[:4]

    def encode(self, *arguments: Any) -> bytes:
        values = [_positional(*pair) for pair in zip(self.inputs, arguments, strict=True)]
        return self.selector + CODEC.encode(self._input.types, values)

    def decode_input(self, calldata: bytes) -> list[Any]:
        return self._input.decode(calldata[4:])

    def decode_output(self, data: bytes) -> Any:
        """A single output as itself, several as a list."""
        values = self._output.decode(data)
        return values[0] if len(values) == 1 else values

    @cached_property
    def _log(self) -> tuple[list[str], _Layout, _Layout]:
        """The names, and the layouts of the topics and the data."""
        indexed = [parameter for parameter in self.inputs if parameter.get("indexed")]
        plain = [parameter for parameter in self.inputs if not parameter.get("indexed")]
        return [p["name"] for p in indexed + plain], _Layout(indexed), _Layout(plain)

    def decode_log(self, topics: Sequence[str], data: str) -> dict[str, Any]:
        names, indexed, plain = self._log
        values = indexed.decode(b"".join(map(from_hex, topics[1:]))) + plain.decode(from_hex(data))
        return dict(zip(names, values, strict=True))


class Call(NamedTuple):
    """A call to a contract. In a simulation, the Router runs it as `account`."""

    target: str
    function: Entry
    data: bytes
    account: bytes = NO_ACCOUNT


_encode_flat = lru_cache(_REMEMBERED, typed=True)(Entry.encode)


class Abi:
    def __init__(self, name: str) -> None:
        self._path = ABI_DIR / f"{name}.json"

    @cached_property
    def entries(self) -> list[Entry]:
        return [Entry(description) for description in json.loads(self._path.read_bytes())]

    @cached_property
    def _by_key(self) -> dict[tuple[str, int | None], Entry]:
        # Where overloads tie, the direct form comes last, and so wins over the signed one.
        entries = sorted(self.entries, key=lambda entry: not entry.signature.endswith(",bytes)"))
        return {(e.name, arity): e for e in entries for arity in (None, len(e.inputs))}

    @cached_property
    def by_selector(self) -> dict[bytes, Entry]:
        return {entry.selector: entry for entry in self.entries if entry.kind != "event"}

    def __getitem__(self, name: str) -> Entry:
        return self._by_key[name, None]

    def call(self, target: str, name: str, *arguments: Any, account: bytes = NO_ACCOUNT) -> Call:
        """The number of arguments picks among overloads."""
        function = self._by_key[name, len(arguments)]
        is_flat = all(isinstance(argument, (int, bytes, str)) for argument in arguments)
        data = _encode_flat(function, *arguments) if is_flat else function.encode(*arguments)
        return Call(target, function, data, account)


ROUTER = Abi("router")
MARKET_HUB = Abi("market_hub")
MARKET = Abi("market")
AMM = Abi("amm")
EXPLORER = Abi("explorer")
FINDEX_ORACLE = Abi("findex_oracle")
TOKEN = Abi("token")
GUARD = Abi("guard")
ERRORS = Abi("errors")
