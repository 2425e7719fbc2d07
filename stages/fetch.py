"""Download and verify the pinned data and weights."""

from bakeoff.stages import main

if __name__ == "__main__":
    main(__file__)
