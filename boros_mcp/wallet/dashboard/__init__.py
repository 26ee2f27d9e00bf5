"""The owner's overview page."""
