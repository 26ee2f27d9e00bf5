"""Diagnosis whose report holds no secret and no address."""
