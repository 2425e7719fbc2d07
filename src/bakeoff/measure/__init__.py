"""The request loop, its journal, and the facts that make a time trustworthy."""
