"""Join the answers, and compute the metrics and verdicts."""

from bakeoff.stages import main

if __name__ == "__main__":
    main(__file__)
