"""The two ways in which calls reach the Router."""

from typing import NamedTuple

from boros_mcp.agent.keystore import Keystore
from boros_mcp.execution.calls.submitter import Submitter
from boros_mcp.execution.records import Action


class Deliveries(NamedTuple):
    keystore: Keystore
    relay: Submitter
    hot_key: Submitter

    @property
    def current(self) -> Submitter:
        return self.hot_key if self.keystore.module() else self.relay

    def of(self, action: Action) -> Submitter:
        return self.hot_key if action.tx else self.relay
