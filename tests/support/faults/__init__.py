"""Switches that make the relay, the API and the RPC misbehave, for tests of the product."""
