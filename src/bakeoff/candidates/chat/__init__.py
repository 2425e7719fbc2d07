"""A chat model as a candidate: its readouts, the checks before it is asked, and the asking."""
