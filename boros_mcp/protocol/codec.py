"""eth-abi, without the work that it does more than once. It takes and refuses the same values."""

from typing import Any

from eth_abi.codec import ABICodec
from eth_abi.decoding import (
    ContextFramesBytesIO,
    SignedIntegerDecoder,
    TupleDecoder,
    UnsignedIntegerDecoder,
)
from eth_abi.encoding import TupleEncoder
from eth_abi.exceptions import InvalidPointer, NonEmptyPaddingBytes
from eth_abi.registry import BaseEquals, is_base_tuple, registry


class _StructEncoder(TupleEncoder):
    """eth-abi checks a value again for each struct around it. Its own encoder's check is enough."""

    def validate_value(self, value: Any) -> None:
        if not isinstance(value, tuple | list) or len(value) != len(self.encoders or ()):
            super().validate_value(value)  # type: ignore[no-untyped-call]


class _StructDecoder(TupleDecoder):
    """In one pass. eth-abi first decodes every member, only to check those that are pointers."""

    def __call__(self, stream: Any) -> tuple[Any, ...]:
        members: Any = self.decoders
        values, room = [], len(stream.getbuffer()) - stream.tell()
        for decode in members:
            if (tail := getattr(decode, "tail_decoder", None)) is None:
                values.append(decode(stream))
            elif 32 * len(members) <= (offset := _pointer(stream)) < room:
                stream.push_frame(offset)
                values.append(tail(stream))
                stream.pop_frame()
            else:
                raise InvalidPointer("A pointer leads outside its data.")
        return tuple(values)


def _integer(decoder: Any, stream: ContextFramesBytesIO, *, signed: bool) -> int:
    """A word whose padding is right is in range, so it need not be taken apart."""
    value = int.from_bytes(decoder.read_data_from_stream(stream), signed=signed)
    if value >> (decoder.value_bit_size - signed) not in (0, -1):
        raise NonEmptyPaddingBytes("An integer is out of its type's range.")
    return value


class _UnsignedDecoder(UnsignedIntegerDecoder):
    def __call__(self, stream: ContextFramesBytesIO) -> int:
        return _integer(self, stream, signed=False)


class _SignedDecoder(SignedIntegerDecoder):
    def __call__(self, stream: ContextFramesBytesIO) -> int:
        return _integer(self, stream, signed=True)


_pointer = _UnsignedDecoder(value_bit_size=256)  # type: ignore[no-untyped-call]
_registry = registry.copy()  # type: ignore[no-untyped-call]
_registry.unregister("is_base_tuple")
_registry.register(is_base_tuple, _StructEncoder, _StructDecoder)
for _name, _decoder in (("uint", _UnsignedDecoder), ("int", _SignedDecoder)):
    _registry.unregister_decoder(_name)
    _registry.register_decoder(BaseEquals(_name), _decoder)  # type: ignore[no-untyped-call]
CODEC = ABICodec(_registry)
