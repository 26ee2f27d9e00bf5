"""Stop-loss and take-profit orders, which wait at Boros and not on the chain."""
