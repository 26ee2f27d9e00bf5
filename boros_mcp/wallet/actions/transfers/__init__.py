"""Moving tokens between the owner's wallet and Boros."""
