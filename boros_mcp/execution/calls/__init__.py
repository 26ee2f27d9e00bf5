"""The route of Router calls, with all that is the same whoever delivers them."""
