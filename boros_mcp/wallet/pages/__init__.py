"""The loopback server, and what its pages show."""
