from boros_mcp.protocol.guard import CODE_FILE
from tests.support.compile import GUARD_ABI_FILE, compile_guard


def test_the_committed_abi_and_code_are_what_the_source_compiles_to():
    committed = GUARD_ABI_FILE.read_text(), CODE_FILE.read_text()

    assert compile_guard() == committed, "Run: python -m tests.support.compile"
