"""Checks a call's arguments against the input limits, then turns them into a tool's Params."""

import json
import math
import re
from typing import Any

from pydantic import ValidationError

from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.text import clean, plain_symbol
from boros_mcp.tools.framework.params import Params, folded
from boros_mcp.venue.best_effort import if_available
from boros_mcp.wiring import App

MAX_BYTES = 64 * 1024
MAX_DEPTH = 8
MAX_STRING = 1024
_WHOLE_FILES = ("csv",)  # These are bounded by MAX_BYTES alone.


async def parse_arguments(app: App, params: type[Params], arguments: dict[str, Any]) -> Params:
    arguments = _within_limits("arguments", arguments, MAX_DEPTH)
    if len(json.dumps(arguments, separators=(",", ":"))) > MAX_BYTES:
        raise InvalidParams("arguments", "they exceed 64 KiB.", hint="Split the call.")
    for word in ("market", "token"):
        if f"{word}_id" in params.model_fields:
            arguments = _under_id(word, arguments)
    try:
        return params.model_validate(await _with_ids(app, "", arguments))
    except ValidationError as invalid:
        missing = [e["loc"] for e in invalid.errors() if e["type"] == "missing"]
        if missing == [("tokenId",)] and invalid.error_count() == 1:
            raise await _no_token(app, "tokenId", "it is required.") from None
        raise _explained(invalid) from None


def _under_id(word: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """`market` stands in for `marketId`, and `token` for `tokenId`."""
    if not (name := arguments.pop(word, None)):
        return arguments
    if any(folded(key) == f"{word}id" and value for key, value in arguments.items()):
        raise InvalidParams(word, f"{word}Id is given too.", hint="Give one of the two.")
    return {k: v for k, v in arguments.items() if folded(k) != f"{word}id"} | {f"{word}Id": name}


def _within_limits(field: str, value: Any, depth_left: int) -> Any:
    if isinstance(value, str) and len(value) > MAX_STRING and field not in _WHOLE_FILES:
        # A long list sent as text gets the same limits as the list itself.
        value = _json_container(field, value)
    if not isinstance(value, dict | list):
        return value
    if depth_left == 0 or len(value) > MAX_BYTES:
        raise InvalidParams(
            field, f"it is nested deeper than {MAX_DEPTH} or is over 64 KiB.", hint="Send less."
        )
    if isinstance(value, list):
        return [_within_limits(field, item, depth_left - 1) for item in value]
    return {clean(k): _within_limits(clean(k), v, depth_left - 1) for k, v in value.items()}


def _json_container(field: str, text: str) -> Any:
    try:
        if len(text) <= MAX_BYTES and text.lstrip().startswith(("[", "{")):
            return json.loads(text)
    except ValueError, RecursionError:
        pass
    raise InvalidParams(field, f"it is longer than {MAX_STRING:,} characters.", hint="Shorten it.")


async def _with_ids(app: App, key: str, value: Any) -> Any:
    """Replaces a market or token that is named in words by its id, wherever such an id belongs."""
    if isinstance(value, dict):
        return {k: await _with_ids(app, k, v) for k, v in value.items()}
    if isinstance(value, list):
        return [await _with_ids(app, key, item) for item in value]
    in_words = isinstance(value, str) and value != "null" and re.search("[A-Za-z]{3}", value)
    if in_words and folded(key).endswith(("marketid", "marketids")):
        return await app.venue.directory.find_market(value)
    if in_words and folded(key) == "tokenid":
        return await _token_id(app, value)
    return value


async def _token_id(app: App, name: str) -> int:
    assets = await app.venue.directory.collaterals(math.inf)
    wanted = plain_symbol(name.strip())
    fitting = [i for i, asset in assets.items() if plain_symbol(asset.symbol) == wanted]
    if len(fitting) != 1:
        problem = f"{clean(name)!r} does not name one of Boros's collaterals."
        raise await _no_token(app, "token", problem)
    return fitting[0]


async def _no_token(app: App, field: str, problem: str) -> InvalidParams:
    assets = await if_available(app.venue.directory.collaterals(math.inf)) or {}
    return InvalidParams(
        field,
        problem,
        hint="Choose a tokenId from details.candidates." if assets else "See get_assets.",
        candidates=[{"tokenId": i, "symbol": asset.symbol} for i, asset in assets.items()],
    )


def _explained(invalid: ValidationError) -> InvalidParams:
    problems = []
    for error in invalid.errors(include_url=False)[:5]:
        path = [str(part) for part in error["loc"]]
        problem = error["msg"].removeprefix("Value error, ")
        if named := re.fullmatch(r"([^:']+): (.*)", problem):
            path, problem = [*path, named[1]], named[2]
        problem = "it is required" if error["type"] == "missing" else clean(problem, 400)
        problems.append((".".join(path) or "arguments", problem.rstrip(".")))
    (field, first), *others = problems
    text = ". ".join([first, *(f"{name}: {problem}" for name, problem in others)])
    advice = f"Correct {field} and call again."
    if (field, first) == ("marketId", "it is required"):
        advice = "Give marketId, or market in words. get_markets lists them."
    return InvalidParams(
        field,
        text if text.endswith("?") else f"{text}.",
        hint=f"{advice} Nothing was signed.",
    )
