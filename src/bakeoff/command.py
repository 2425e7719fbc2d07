"""How every command starts and ends. It imports little, so as to answer Ctrl-C from the start."""

import gc
import io
import os
import signal
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

from bakeoff.console import say
from bakeoff.errors import BakeoffError, Stopped, explain

ECHO_S = 0.5  # a wrapper such as `uv run` may pass on a signal that we have just had ourselves
_interrupted_at: list[float] = []


def run(main: Callable[[], int | None], error_code: int | None = None) -> NoReturn:
    """`error_code` replaces an error's own, for commands whose status 1 means something else."""
    try:
        _prepare()
        code = main() or 0
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 141  # as for SIGPIPE: not 0, which would pass for a gate that found nothing
    except (Exception, KeyboardInterrupt) as error:
        # Libraries turn an interrupt into other errors, above all while they are imported.
        if _interrupted_at or isinstance(error, KeyboardInterrupt):
            say("Stopped.")
            code = Stopped.exit_code
        elif isinstance(error, BakeoffError | OSError):
            say(str(error) if isinstance(error, Stopped) else f"Error: {explain(error)}")
            code = error_code or getattr(error, "exit_code", 1)
        else:
            raise
    finally:
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is interrupt:
                signal.signal(number, _leave)
    gc.freeze()  # spares the exit a walk over every imported module
    sys.exit(code)


def interrupt(*_: object) -> None:
    """The handler of a signal that stops the command at once."""
    if not _is_echo():
        _interrupted_at.append(time.monotonic())
        raise KeyboardInterrupt


def _prepare() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = _unraisable
    # Our matrices are tiny, and idle BLAS threads spin on the cores that are being measured.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # httpx otherwise imports its own command line, which triples its start-up time.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    gc.set_threshold(50_000)  # most of a short command is imports, which make no garbage
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    from bakeoff import environment

    environment.load()


def _is_echo() -> bool:
    return bool(_interrupted_at) and time.monotonic() - _interrupted_at[-1] < ECHO_S


def _leave(*_: object) -> None:
    """Python may be shutting down, where an exception could only be printed."""
    if not _is_echo():
        os._exit(Stopped.exit_code)


def _unraisable(caught: Any) -> None:
    """An interrupt that lands in a finaliser is printed and lost. Stop as a kill would."""
    if caught.exc_type is KeyboardInterrupt:
        say("Stopped.")
        os._exit(Stopped.exit_code)
    sys.__unraisablehook__(caught)
