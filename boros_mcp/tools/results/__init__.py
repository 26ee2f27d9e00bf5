"""What the tools return, one module for each family: typed in Python, and JSON on the wire."""
