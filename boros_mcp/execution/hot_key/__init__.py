"""Delivers a guarded account's calls in transactions that its hot key sends to the guard."""
