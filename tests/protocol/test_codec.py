"""Our tuned codec against eth-abi as it comes, on values and on bytes that are right or wrong."""

import eth_abi
from eth_abi.exceptions import DecodingError, EncodingError
from hypothesis import given, settings
from hypothesis import strategies as st

from boros_mcp.protocol.codec import CODEC

EDGES = [sign * 2**n + by for sign in (1, -1) for n in (7, 8, 127, 128, 255) for by in (-1, 0)]
NUMBERS = st.sampled_from([0, 1, -1, 2**256 - 1, 2**256, *EDGES])
TYPES = st.sampled_from(["uint8", "int8", "uint128", "int128", "uint256", "int256"])
SHAPES = (
    *("{}", "({},bool)", "({},bytes)[]", "(bool,({}[],bytes))"),
    *("(bytes,({},bool),bytes)", "(bytes[],{}[][],string)"),
)
POINTERS = st.integers(0, 12).map(lambda words: 32 * words) | st.integers(0, 400)
STRAYS = st.sampled_from([None, "1", b"", (), (1, 2, 3), 1.0, True])
SEEDED = settings(derandomize=True, max_examples=1500, deadline=None)


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except DecodingError, EncodingError, OverflowError, UnicodeDecodeError:
        return "refused"


def shaped(leaf):
    pair, nested = (leaf, True), (False, ([1, leaf], b"b"))
    lists = ([b"a" * 33, b"" if isinstance(leaf, int) else leaf], [[], [leaf]], "c")
    return leaf, pair, [(0, b"a"), (leaf, b"")], nested, (b"a", pair, b"b"), lists


@SEEDED
@given(kind=TYPES, leaf=NUMBERS | STRAYS, shape=st.sampled_from(SHAPES), form=st.integers(0, 5))
def test_it_encodes_and_refuses_what_eth_abi_does(kind, leaf, shape, form):
    for value in (shaped(leaf)[form], shaped(leaf)[SHAPES.index(shape)]):
        asked = [shape.format(kind)], [value]
        assert outcome(CODEC.encode, *asked) == outcome(eth_abi.encode, *asked)


@SEEDED
@given(kind=TYPES, word=NUMBERS | POINTERS, shape=st.sampled_from(SHAPES), at=st.integers(0, 21))
def test_it_decodes_and_refuses_what_eth_abi_does(kind, word, shape, at):
    types = [shape.format(kind)]
    sound = eth_abi.encode(types, [shaped(5)[SHAPES.index(shape)]])
    at = at * 32 % len(sound)
    changed = sound[:at] + (word % 2**256).to_bytes(32) + sound[at + 32 :]

    for data in (sound, changed, sound[: at + 7]):
        assert outcome(CODEC.decode, types, data) == outcome(eth_abi.decode, types, data)
