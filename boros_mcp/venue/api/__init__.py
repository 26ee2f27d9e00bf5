"""Boros's HTTP API, with its replies parsed into typed values."""
