"""The stages of a project made by 0.1.0 import this name."""

raise SystemExit("This project was made by an earlier bakeoff; `bakeoff run` brings it up to date.")
