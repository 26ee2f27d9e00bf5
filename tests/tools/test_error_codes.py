"""docs/errors.md has every error code of the source, and no other."""

import ast
import re
from pathlib import Path

from boros_mcp.protocol.errors import RETRYABLE
from boros_mcp.tools.framework.catalog import catalog

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/errors.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\| `([A-Z_]+)`( ↻)? \| (.+) \| (.+) \|$", PAGE, re.MULTILINE)
# Its servers imitate Boros's own codes, which the product translates.
IMITATION = ROOT / "boros_mcp/sandbox/api"


def is_code(node):
    return isinstance(node, ast.Constant) and re.fullmatch(r"[A-Z][A-Z_]{3,}", str(node.value))


def codes_in_the_source():
    """Those passed as a `code`, those that lead a (code, message, hint), and NAME = "NAME"."""
    files = (f for f in (ROOT / "boros_mcp").rglob("*.py") if IMITATION not in f.parents)
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]
    place = {"BorosError": 0, "Problem": 0, "__init__": 0}
    for function in (node for node in nodes if isinstance(node, ast.FunctionDef)):
        names = [each.arg for each in function.args.args if each.arg not in ("self", "cls")]
        if "code" in names:
            place.setdefault(function.name, names.index("code"))
    for node in nodes:
        match node:
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name), args) if name in place:
                given = args[place[name] :][:1] + [
                    k.value for k in node.keywords if k.arg == "code"
                ]
                yield from (n.value for each in given for n in ast.walk(each) if is_code(n))
            case ast.Tuple([code, message, _]) if is_code(code) and not is_code(message):
                yield code.value
            case ast.Assign([ast.Name(name)], ast.Constant(value)) if name == value:
                yield value


def test_the_page_and_the_source_have_the_same_codes():
    listed = [code for code, *_ in ROWS]

    assert set(listed) == set(codes_in_the_source())
    assert len(listed) == len(set(listed))
    assert {code for code, marked, *_ in ROWS if marked} == RETRYABLE & set(listed)


def test_the_cures_name_only_tools_that_exist():
    assert set(re.findall(r"`([a-z]+(?:_[a-z]+)+)`", PAGE)) <= catalog().keys()
