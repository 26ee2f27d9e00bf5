"""The routes through which the owner advances time and moves rates."""

from decimal import Decimal

from aiohttp import web
from pydantic import BaseModel, Field, ValidationError

from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.units import YEAR, time_text
from boros_mcp.sandbox.runtime import Additions, Sandbox


class Change(BaseModel):
    seconds: int = Field(0, ge=0, le=2 * YEAR)
    market_id: int = 0
    fixed: Decimal | None = Field(None, ge=-1, le=1, decimal_places=12)
    floating: Decimal | None = Field(None, ge=-10, le=10, decimal_places=12)


def controls(sandbox: Sandbox) -> Additions:
    async def apply(body: bytes) -> int:
        try:
            change = Change.model_validate_json(body)
        except ValidationError as error:
            problem = error.errors()[0]
            raise InvalidParams(
                ".".join(map(str, problem["loc"])),
                f"{problem['msg']}.",
                hint="A rate is a fraction (0.08 is 8%), and time moves two years at most.",
            ) from None
        if change.floating is not None:
            await sandbox.set_funding(change.market_id, change.floating)
        if change.fixed is not None:
            await sandbox.move_rate(change.market_id, change.fixed)
        return await sandbox.advance(change.seconds)

    async def handle(request: web.Request) -> web.Response:
        try:
            return web.json_response({"time": time_text(await apply(await request.read()))})
        except BorosError as error:
            return web.json_response({"error": error.to_json()}, status=400)

    return [web.post("/control", handle)], []
