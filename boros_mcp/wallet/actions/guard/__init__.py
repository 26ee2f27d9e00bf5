"""The owner's side of a guarded account."""
