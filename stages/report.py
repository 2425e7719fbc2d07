"""Write both reports, and keep a copy of the results under runs/."""

from bakeoff.stages import main

if __name__ == "__main__":
    main(__file__)
