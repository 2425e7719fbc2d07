"""How every command starts and ends."""

import gc
import io
import os
import sys
from collections.abc import Callable

from bakeoff import environment
from bakeoff.console import say
from bakeoff.errors import BakeoffError, Stopped, explain


def run(main: Callable[[], int | None], error_code: int | None = None) -> None:
    """`error_code` replaces an error's own, for commands whose status 1 means something else."""
    # Our matrices are tiny, and idle BLAS threads spin on the cores that are being measured.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # httpx otherwise imports its own command line, which triples its start-up time.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    gc.set_threshold(50_000)  # most of a short command is imports, which make no garbage
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        environment.load()
        code = main() or 0
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 141  # as for SIGPIPE: not 0, which would pass for a gate that found nothing
    except (BakeoffError, OSError) as error:
        say(f"Error: {explain(error)}" if not isinstance(error, Stopped) else str(error))
        code = error_code or getattr(error, "exit_code", 1)
    except KeyboardInterrupt:
        say("Stopped.")
        code = Stopped.exit_code
    gc.freeze()  # spares the exit a walk over every imported module
    sys.exit(code)
