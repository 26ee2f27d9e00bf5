"""The log of what was done and what happened to the account, and who is told of it."""
