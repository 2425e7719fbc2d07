"""Choose the rows, and build their inputs at every length."""

from bakeoff.stages import main

if __name__ == "__main__":
    main(__file__)
