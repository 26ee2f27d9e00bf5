"""Keeps `boros-mcp run` going under the system's own service manager."""
