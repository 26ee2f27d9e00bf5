"""The things that the owner can be asked to sign, one module for each kind."""
