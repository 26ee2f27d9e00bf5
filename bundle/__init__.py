"""The bundle for Claude Desktop."""
