"""Which local model should make my decisions, on my machine?"""

__version__ = "0.2.0"
