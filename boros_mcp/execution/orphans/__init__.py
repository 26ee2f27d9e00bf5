"""Keeps a resting close or a stop order from acting on any position but its own."""
