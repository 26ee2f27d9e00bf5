"""From figures to steps: hedges, arbitrage, ladders, rolls and backtests."""
