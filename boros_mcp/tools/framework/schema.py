"""Schemas in the plain form that every client keeps: no $ref, no anyOf, a type on all."""

from typing import Any

from pydantic import BaseModel, TypeAdapter

_DROPPED = frozenset({"title", "$defs", "additionalProperties", "discriminator", "format"})
_BY_NAME = {
    "market": "in words: 'ETH Binance March'",
    "token": "its symbol: 'USDT'",
}


def input_schema(params: type[BaseModel]) -> dict[str, Any]:
    generated = params.model_json_schema()
    schema = _plain(generated, generated.get("$defs", {}))
    schema.pop("description", None)
    fields = schema.setdefault("properties", {})
    for word, description in _BY_NAME.items():
        if f"{word}Id" in fields:
            is_needed = f"{word}Id" in schema.get("required", ())
            lead = f"Needed: {word}Id, or" if is_needed else "Or"
            named = list(fields.items())
            after = [*fields].index(f"{word}Id") + 1  # Its description reads on from the id's.
            named.insert(after, (word, {"type": "string", "description": f"{lead} {description}"}))
            fields = schema["properties"] = dict(named)
            if required := [name for name in schema.pop("required", []) if name != f"{word}Id"]:
                schema["required"] = required
    return schema


def result_schema(result: Any) -> dict[str, Any]:
    """The types of a result's fields and of its rows. All its depth would triple the tool list."""
    generated = TypeAdapter[Any](result).json_schema(mode="serialization")
    return _types(generated, generated.get("$defs", {}), with_fields=True)


def _types(node: dict[str, Any], definitions: dict[str, Any], with_fields: bool) -> dict[str, Any]:
    if reference := node.get("$ref"):
        node = definitions[reference.rpartition("/")[2]]
    if variants := [_types(each, definitions, with_fields) for each in node.get("anyOf", ())]:
        kinds = list(dict.fromkeys(variant.get("type") for variant in variants))
        merged = _merged(variants) | {"type": kinds if len(kinds) > 1 else kinds[0]}
        return {} if None in kinds else merged
    kept = {"type": node["type"]} if "type" in node else {}
    if with_fields and "items" in node:
        kept["items"] = _types(node["items"], definitions, with_fields)
    if with_fields and (fields := node.get("properties")):
        kept["properties"] = {k: _types(v, definitions, k == "items") for k, v in fields.items()}
    return kept


def _plain(node: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    node = {k: v for k, v in node.items() if k not in _DROPPED and (k, v) != ("default", None)}
    if reference := node.pop("$ref", None):
        target = _plain(definitions[reference.rpartition("/")[2]], definitions)
        target.pop("description", None)  # A class's docstring is for programmers.
        node = target | node
    if variants := node.pop("anyOf", None) or node.pop("oneOf", None):
        kept = [_plain(variant, definitions) for variant in variants if variant != {"type": "null"}]
        node = _merged(kept) | node
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if "items" in node:
        node["items"] = _plain(node["items"], definitions)
    if "properties" in node:
        node["properties"] = {k: _plain(v, definitions) for k, v in node["properties"].items()}
    return node


def _merged(variants: list[dict[str, Any]]) -> dict[str, Any]:
    """Objects become one with all their fields. Of other types, the first is the one to send."""
    merged = dict(variants[0])
    for variant in variants[1:]:
        if "properties" in merged and "properties" in variant:
            fields = dict(merged["properties"])
            for name, field in variant["properties"].items():
                fields[name] = _merged([fields[name], field]) if name in fields else field
            required = [n for n in merged.get("required", []) if n in variant.get("required", [])]
            merged |= {"properties": fields, "required": required}
        elif "enum" in merged and "enum" in variant:
            merged["enum"] = list(dict.fromkeys(merged["enum"] + variant["enum"]))
    return merged
