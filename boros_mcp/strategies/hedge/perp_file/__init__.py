"""Reads open perps from a CSV or an exchange's JSON. What could be read two ways is refused."""
