"""Registers the server with MCP clients, by editing their settings files.

The clients' own commands are not used, because they drop comments and replace an entry whole.
"""
