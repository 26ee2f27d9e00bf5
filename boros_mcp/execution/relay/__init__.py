"""Delivers an agent's signed calls through Boros's relay."""
