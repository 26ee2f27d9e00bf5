"""A stored record changes only together with its format's version."""

import hashlib
import json
import pkgutil
from pathlib import Path

import pytest
from pydantic import BaseModel, create_model

import boros_mcp
from boros_mcp.execution.records import Action, Preview
from boros_mcp.portfolio.rule import Rule
from boros_mcp.store.migrations import MIGRATIONS
from boros_mcp.store.versioned import Versioned

# By format and version. Add a line for a new version, and never change a released one.
SCHEMAS = {
    ("Account", 1): "0884302b306a",
    ("Account", 2): "5bc90013b910",
    ("Box", 1): "3c2e044c7303",
    ("KeyFile", 1): "ab33b92157b1",
    ("KeyFile", 2): "39b5b4639c81",
    ("SignedLimits", 2): "baefb889ab91",
    ("StoredAction", 2): "2c3117994464",
    ("StoredAction", 3): "f1267dbdc44f",
    ("Terms", 2): "a4f065ffe65b",
    ("_Issued", 1): "be8c50faf1fa",
    ("_StoredPreview", 2): "c3ff744bdaf1",
    ("journal", 4): "251c16cce996",
    ("journal", 5): "251c16cce996",
    ("journal", 6): "6015224b9a2a",
    ("_StoredPreview", 3): "a1336321bf6c",
}
_WORDING = {"title", "description", "discriminator", "$defs"}


def digest(*models):
    """Of fields, types and defaults. A class's name, its docstring and its order do not count."""

    def bare(node, defs, is_fields=False):
        if isinstance(node, list):
            return sorted(node) if is_fields else [bare(each, defs) for each in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            node = defs[node["$ref"].rpartition("/")[2]] | {"default": node.get("default")}
        return {
            key: bare(value, defs, not is_fields and key in ("properties", "required"))
            for key, value in node.items()
            if is_fields or key not in _WORDING
        }

    schemas = [model.model_json_schema() for model in models]
    text = json.dumps([bare(each, each.get("$defs")) for each in schemas], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def versioned_files():
    root = Path(boros_mcp.__file__).parent
    for path in root.rglob("*.py"):
        if "(Versioned" in path.read_text():
            pkgutil.resolve_name(".".join(path.relative_to(root.parent).with_suffix("").parts))
    found = Versioned.__subclasses__()
    for model in found:
        found += model.__subclasses__()
    return found


def test_no_record_changes_without_a_new_version():
    found = {("journal", len(MIGRATIONS)): digest(Action, Preview, Rule)}
    for model in versioned_files():
        version = model.model_fields["version"].default
        assert len(model.upgrades) == version - 1, f"{model.__name__} lacks an upgrade"
        found[model.__name__, version] = digest(model)

    changed = "".join(f"\n    {k}: {new!r}," for k, new in found.items() if SCHEMAS.get(k) != new)

    assert not changed, f'See "Where to add things" in docs/architecture.md.{changed}'


@pytest.mark.parametrize(
    ("fields", "is_same"),
    [
        ({"title": str, "size": int}, True),
        ({"size": int}, False),
        ({"size": str, "title": str}, False),
        ({"size": (int, 0), "title": str}, False),
    ],
)
def test_a_change_deep_inside_counts_and_a_rename_does_not(fields, is_same):
    class Inner(BaseModel):
        size: int
        title: str

    old = create_model("Old", parts=list[Inner])
    new = create_model("New", parts=list[create_model("Renamed", **fields)])

    assert (digest(old) == digest(new)) is is_same
