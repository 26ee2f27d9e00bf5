"""Replays a position, held to maturity, over Boros's archive. polars is in the `analysis` extra."""
