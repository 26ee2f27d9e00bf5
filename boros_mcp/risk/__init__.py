"""The owner's limits, what has been used of them, and the verdict on an action."""
