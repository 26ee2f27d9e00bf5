"""The things that the agent can be asked to do, one module for each kind."""
