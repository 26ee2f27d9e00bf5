"""Serves the endpoint modules: parses parameters, charges compute units and renders errors."""

import importlib
import json
import pkgutil
import time
from typing import Any, get_type_hints

from aiohttp import web
from pydantic import ValidationError

from boros_mcp.protocol.reverts import Revert
from boros_mcp.sandbox.api import endpoints
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.errors import ApiError
from boros_mcp.sandbox.api.routes import Route, Routes


class Meter:
    """Compute units in fixed one-minute windows. Only a successful call is charged."""

    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        self.total = 0
        self._window = 0
        self._spent = 0

    def check(self, cost: int) -> None:
        window = int(time.time()) // 60
        if window != self._window:
            self._window, self._spent = window, 0
        if cost and self._spent + cost > self.per_minute:
            raise ApiError.throttled()

    def charge(self, cost: int) -> None:
        self._spent += cost
        self.total += cost


class Api:
    def __init__(self, ctx: Context, cu_per_minute: int) -> None:
        self.ctx = ctx
        self.meter = Meter(cu_per_minute)
        self._families: list[Routes] = [
            importlib.import_module(f"{endpoints.__name__}.{module.name}").routes
            for module in pkgutil.iter_modules(endpoints.__path__)
        ]

    def routes(self) -> list[web.RouteDef]:
        return [self.serve(route) for family in self._families for route in family.table]

    async def run_duties(self) -> None:
        for family in self._families:
            for duty in family.duties:
                await duty(self.ctx)

    def serve(self, route: Route) -> web.RouteDef:
        wanted = get_type_hints(route.handler)

        async def handle(request: web.Request) -> web.Response:
            try:
                return await self._answer(route, wanted, request)
            except ApiError as error:
                return web.json_response(error.body, status=error.status)

        return web.route(route.method, route.path, handle)

    async def _answer(
        self, route: Route, wanted: dict[str, Any], request: web.Request
    ) -> web.Response:
        arguments: dict[str, Any] = {"request": request} if "request" in wanted else {}
        if "params" in wanted:
            arguments["params"] = await _parse(wanted["params"], request)
        cost = route.cost(arguments["params"]) if callable(route.cost) else route.cost
        self.meter.check(cost)
        try:
            answer = await route.handler(self.ctx, **arguments)
        except Revert as revert:
            raise ApiError.reverted(revert.name) from revert
        self.meter.charge(cost)
        if not isinstance(answer, web.Response):
            text = None if route.status == 204 else json.dumps(answer)
            answer = web.json_response(text=text, status=route.status)
        answer.headers["x-computing-unit"] = str(cost)
        return answer


async def _parse(model: Any, request: web.Request) -> Any:
    try:
        body = await request.json() if request.body_exists else {}
        return model.model_validate({**request.query, **body, **request.match_info})
    except ValidationError as error:
        problems = [
            {"property": ".".join(map(str, problem["loc"])), "messages": [problem["msg"]]}
            for problem in error.errors()
        ]
        raise ApiError("REQUEST_VALIDATION_ERROR", problems) from error
    except (ValueError, TypeError) as error:
        raise ApiError.plain(400, "The body must be a JSON object") from error
