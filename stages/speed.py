"""Run LocalScore's speed test."""

from bakeoff.stages import main

if __name__ == "__main__":
    main(__file__)
