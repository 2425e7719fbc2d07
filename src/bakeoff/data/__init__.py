"""Pinned sources, users' tables, sampling and background text."""
