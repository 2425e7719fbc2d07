"""Ask the models. Run by hand, it draws its own sample and keeps a folder under runs/."""

from bakeoff.stages import main

if __name__ == "__main__":
    main(__file__)
