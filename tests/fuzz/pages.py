"""Talks to a link's page as its script does."""

import json
from dataclasses import dataclass


@dataclass
class Visit:
    app: object
    origin: str
    tokens: dict[str, str]
    next_step: bytes

    @classmethod
    async def of(cls, sandbox, app, url: str, form: dict | None = None) -> Visit:
        origin, _, token = url.partition("/w/")
        page = (await app.venue.http.request("GET", url)).body.decode()
        watch = page.partition("/r/")[2][: len(token)]
        step = {"account": sandbox.owner.address, "chainId": sandbox.network.chain_id}
        body = json.dumps(step | {"form": form or {}}).encode()
        return cls(app, origin, {"w": token, "r": watch}, body)

    async def post(self, trials, route: str, body: bytes, *given):
        headers = {"Origin": self.origin, "Content-Type": "application/json"}
        return await self.ask(trials, "POST", route, given, data=body, headers=headers)

    async def ask(self, trials, method: str, route: str, given, **options):
        _, kind, name = route.split("/")
        url = f"{self.origin}/{kind}/{self.tokens[kind]}/{name}"
        reply = await self.app.venue.http.request(method, url, **options)
        trials.count += 1
        trials.check_log(route, *given)
        if reply.status >= 500:
            trials.fail(f"{route} answers {reply.status}", *given)
        return reply
