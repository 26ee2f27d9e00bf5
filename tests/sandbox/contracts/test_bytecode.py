import json

from tests.support.compile import BYTECODE_FILE, compile_contracts


def test_the_committed_bytecode_is_what_the_sources_compile_to():
    committed = json.loads(BYTECODE_FILE.read_bytes())
    compiled = compile_contracts()

    stale = [name for name in {*committed, *compiled} if committed.get(name) != compiled.get(name)]
    assert not stale, "Run: python -m tests.support.compile"
