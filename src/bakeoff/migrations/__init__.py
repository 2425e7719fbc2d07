"""Bring what earlier releases stored up to the present formats."""
