"""Fingerprint code, data and models, so that DVC reruns only what has changed."""

from bakeoff.stages import main

if __name__ == "__main__":
    main(__file__)
