"""eth-abi, without the work that it does more than once. It takes and refuses the same values.

Arrays of a fixed length are left out, as no contract here has one.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

from eth_abi.codec import ABICodec
from eth_abi.decoding import (
    ByteStringDecoder,
    DynamicArrayDecoder,
    SignedIntegerDecoder,
    TupleDecoder,
    UnsignedIntegerDecoder,
)
from eth_abi.encoding import DynamicArrayEncoder, TupleEncoder
from eth_abi.exceptions import InsufficientDataBytes, InvalidPointer, NonEmptyPaddingBytes
from eth_abi.registry import BaseEquals, is_base_tuple, registry


class _StructEncoder(TupleEncoder):
    """eth-abi checks a value again for each struct around it. Its own encoder's check is enough."""

    def validate_value(self, value: Any) -> None:
        if not isinstance(value, tuple | list) or len(value) != len(self.encoders or ()):
            super().validate_value(value)  # type: ignore[no-untyped-call]


class _ListEncoder(DynamicArrayEncoder):
    """Likewise. A request is a list of calls, most of which the last request had too."""

    @classmethod
    def from_type_str(cls, kind: str, registry: Any) -> Any:
        return cls(item_encoder=registry.get_encoder(kind.removesuffix("[]")))

    def __call__(self, value: Any) -> Any:
        item: Any = self.item_encoder
        if not isinstance(value, tuple | list):
            self.validate_value(value)  # type: ignore[no-untyped-call]
        if not item.is_dynamic:
            return super().__call__(value)
        tails = [_encode_call(item, x) if type(x) is bytes else item(x) for x in value]
        *offsets, _ = accumulate(map(len, tails), initial=32 * len(tails))
        return b"".join([*(word.to_bytes(32) for word in (len(tails), *offsets)), *tails])


@lru_cache(64)
def _encode_call(encode: Any, data: bytes) -> Any:
    return encode(data)


def _word(stream: Any, *, signed: bool = False) -> int:
    if len(word := stream.read(32)) < 32:
        raise InsufficientDataBytes("The data end within a word.")
    return int.from_bytes(word, signed=signed)


def _members(decoders: Sequence[Any], stream: Any) -> tuple[Any, ...]:
    """In one pass. eth-abi first decodes every member, only to check those that are pointers."""
    values, start, end = [], stream.tell(), len(stream.getbuffer())
    for decode in decoders:
        if not decode.is_dynamic:
            values.append(decode(stream))
        elif 32 * len(decoders) <= (offset := _word(stream)) < end - start:
            after = stream.tell()
            stream.seek(start + offset)
            values.append(decode.tail_decoder(stream))
            stream.seek(after)
        else:
            raise InvalidPointer("A pointer leads outside its data.")
    return tuple(values)


class _StructDecoder(TupleDecoder):
    def __call__(self, stream: Any) -> tuple[Any, ...]:
        return _members(self.decoders or (), stream)


class _ListDecoder(DynamicArrayDecoder):
    @classmethod
    def from_type_str(cls, kind: str, registry: Any) -> Any:
        return cls(item_decoder=registry.get_decoder(kind.removesuffix("[]")))

    def __call__(self, stream: Any) -> tuple[Any, ...]:
        if 32 * (length := _word(stream)) > len(stream.getbuffer()):
            raise InsufficientDataBytes("A list is longer than its data.")
        return _members([self.item_decoder] * length, stream)


class _BytesDecoder(ByteStringDecoder):
    def __call__(self, stream: Any) -> Any:
        data, padding = stream.read(length := _word(stream)), -length % 32
        if len(data) < length or stream.read(padding) != bytes(padding):
            raise InsufficientDataBytes("Bytes are cut short, or their padding is not empty.")
        return data


def _integer(decoder: Any, stream: Any, *, signed: bool) -> int:
    """A word whose padding is right is in range, so it need not be taken apart."""
    value = _word(stream, signed=signed)
    if value >> (decoder.value_bit_size - signed) not in (0, -1):
        raise NonEmptyPaddingBytes("An integer is out of its type's range.")
    return value


class _UnsignedDecoder(UnsignedIntegerDecoder):
    def __call__(self, stream: Any) -> int:
        return _integer(self, stream, signed=False)


class _SignedDecoder(SignedIntegerDecoder):
    def __call__(self, stream: Any) -> int:
        return _integer(self, stream, signed=True)


_registry = registry.copy()  # type: ignore[no-untyped-call]
_registry.unregister("is_base_tuple")
_registry.register(is_base_tuple, _StructEncoder, _StructDecoder)
_registry.unregister("has_arrlist")
_registry.register(lambda kind: kind.endswith("[]"), _ListEncoder, _ListDecoder)
for _name, _decoder in {
    "uint": _UnsignedDecoder,
    "int": _SignedDecoder,
    "bytes": _BytesDecoder,
}.items():
    _registry.unregister_decoder(_name)
    _kind = BaseEquals(_name, with_sub=_name != "bytes")  # type: ignore[no-untyped-call]
    _registry.register_decoder(_kind, _decoder)
CODEC = ABICodec(_registry)
