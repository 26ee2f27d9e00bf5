"""The engine: one lifecycle for every action, from its preview to its proof."""
