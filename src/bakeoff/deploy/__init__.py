"""An exported winner, and applying it to new text."""

from bakeoff.deploy.decider import Decider

__all__ = ["Decider"]
