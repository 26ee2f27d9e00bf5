"""Checks traffic with the local API against Boros's own OpenAPI file, where that is at hand."""

import json
import re
from functools import cache
from pathlib import Path

from openapi_schema_validator import OAS30Validator

SPEC = Path(__file__).parents[3] / "shared/boros/api/open-api.json"

# Where the file's types contradict its own descriptions, the descriptions are followed.
_UNTYPED = {
    "GasPriceInfoResponse": ["gasPriceWei", "gasPriceUsd", "estimatedOrderGasCostUsd", "timestamp"],
    "MarginConfigResponse": ["marketAcc"],
}


@cache
def _spec() -> dict:
    spec = json.loads(SPEC.read_text())
    schemas = spec["components"]["schemas"]
    for name, fields in _UNTYPED.items():
        for field in fields:
            schemas[name]["properties"][field] = {"nullable": True}
    # The file is of August 2026. Boros's rows of October have this field too.
    schemas["MarketListItemMetadataResponse"]["properties"]["isSpreadMarket"] = {"type": "boolean"}
    for schema in schemas.values():
        if token := schema.get("properties", {}).get("resumeToken"):
            token["nullable"] = True
    # Newer than the file: since version 0.3.0 of Pendle's SDK, an agent may sign for API keys.
    agent = {"type": "string", "pattern": "^0x[0-9a-fA-F]{40}$"}
    for name in ("CreateSigningKeyDto", "UpdateSigningKeyDto", "SigningKeyIdDto"):
        schemas[name]["properties"]["agent"] = agent
    listing = spec["paths"]["/v1/api-keys"]["get"]["parameters"]
    for parameter in listing:
        parameter["required"] = True
    listing.append({"name": "agent", "in": "query", "schema": agent})
    return spec


@cache
def _operation(method: str, path: str) -> dict | None:
    for template, operations in _spec()["paths"].items():
        if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path):
            return operations.get(method.lower())
    return None


def _violations(schema: dict, value) -> list[str]:
    validator = OAS30Validator({**schema, "components": _spec()["components"]})
    return [f"{error.json_path}: {error.message[:200]}" for error in validator.iter_errors(value)]


def _from_query(text: str, schema: dict):
    if schema.get("type") == "array":
        return [_from_query(part, schema["items"]) for part in text.split(",")]
    if schema.get("type") in ("number", "integer", "boolean") or "$ref" in schema:
        try:
            return json.loads(text)
        except ValueError:
            pass
    return text


def _request_violations(operation: dict, query: dict, body: bytes) -> list[str]:
    known = {
        each["name"]: each for each in operation.get("parameters", []) if each["in"] == "query"
    }
    found = [f"unknown parameter {name}" for name in query if name not in known]
    for name, parameter in known.items():
        if name in query:
            value = _from_query(query[name], parameter["schema"])
            found += [f"{name} {each}" for each in _violations(parameter["schema"], value)]
        elif parameter.get("required"):
            found.append(f"missing parameter {name}")
    if "requestBody" in operation:
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        found += _violations(schema, json.loads(body))
    return found


def _reply_violations(operation: dict, status: int, reply: bytes) -> list[str]:
    documented = operation["responses"].get(str(status))
    if documented is None:
        return [f"undocumented status {status}"]
    schema = documented.get("content", {}).get("application/json", {}).get("schema")
    return _violations(schema, json.loads(reply)) if schema else []


_seen: set[int] = set()


def violations(exchange) -> list[str]:
    """How an exchange departs from the file. A refused request is not held against anyone."""
    key = hash((exchange.path, str(exchange.query), exchange.body, exchange.reply))
    if not SPEC.exists() or exchange.status >= 400 or key in _seen:
        return []
    operation = _operation(exchange.method, exchange.path)
    if operation is None:
        found = ["no such endpoint"]
    else:
        found = _request_violations(operation, exchange.query, exchange.body)
        found += _reply_violations(operation, exchange.status, exchange.reply)
    if not found:
        _seen.add(key)
    return [f"{exchange.method} {exchange.path}: {each}" for each in found]


def least_reply(method: str, path: str, reply):
    """The reply without its optional fields, and with null wherever null is allowed."""
    content = _operation(method, path)["responses"]["200"].get("content", {})
    return _least(content.get("application/json", {}).get("schema", {}), reply)


def _least(schema: dict, value):
    if schema.get("nullable"):
        return None
    if "$ref" in schema:
        return _least(_spec()["components"]["schemas"][schema["$ref"].rpartition("/")[2]], value)
    if "allOf" in schema:
        return _least(schema["allOf"][0], value)
    if isinstance(value, list):
        return [_least(schema.get("items", {}), item) for item in value]
    if isinstance(value, dict) and "properties" in schema:
        kept = schema.get("required", ())
        return {name: _least(schema["properties"][name], value[name]) for name in kept}
    return value
