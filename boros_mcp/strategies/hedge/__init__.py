"""Fixes the funding of perps that are held elsewhere."""
