"""What turns a declaration into a tool: arguments in, JSON out, and the generated lists."""
