"""Progress and notices go to standard error, which leaves standard output to the data."""

import sys
from contextlib import suppress

from bakeoff.text import printable


def say(message: str) -> None:
    with suppress(BrokenPipeError):  # that nobody is reading is no reason to leave work half done
        print(printable(message), file=sys.stderr, flush=True)
