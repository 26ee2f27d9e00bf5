"""The route table that each module in `endpoints/` declares.

routes = Routes()

class ByRoot(Paged):
    root: Address

@routes.get("/v1/accounts/things", cost=cost_of_page)
async def things(ctx: Context, params: ByRoot) -> Json:
    return page(ctx.state(Things).by_root.get(params.root, []), params)

A handler takes the context and, where it needs them, `params` (parsed as its annotation says) and
`request`. It returns JSON data or a `web.Response`, or raises `ApiError`.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from boros_mcp.sandbox.api.context import Context

API_PREFIX = "/apis"
ARCHIVE_PREFIX = "/archive"

Json = dict[str, Any]
Cost = int | Callable[[Any], int]
Duty = Callable[[Context], Awaitable[None]]
Handler = Callable[..., Awaitable[Any]]
Decorator = Callable[[Handler], Handler]


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Handler
    cost: Cost
    """Compute units, or a function from the parsed parameters to them."""
    status: int


@dataclass
class Routes:
    prefix: str = API_PREFIX
    table: list[Route] = field(default_factory=list)
    duties: list[Duty] = field(default_factory=list)

    def get(self, path: str, *, cost: Cost = 1) -> Decorator:
        return self._add("GET", path, cost, 200)

    def post(self, path: str, *, cost: Cost = 1, status: int = 200) -> Decorator:
        return self._add("POST", path, cost, status)

    def duty(self, work: Duty) -> Duty:
        """Background work, run every few seconds and whenever time or a rate has been moved."""
        self.duties.append(work)
        return work

    def _add(self, method: str, path: str, cost: Cost, status: int) -> Decorator:
        def register(handler: Handler) -> Handler:
            self.table.append(Route(method, self.prefix + path, handler, cost, status))
            return handler

        return register
