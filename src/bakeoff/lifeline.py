"""Ties DVC and the stages to the `bakeoff run` that started them.

Their standard input is a pipe that only `bakeoff run` holds open. It closes the pipe to ask for a
stop, and the system closes it if `bakeoff run` is killed. Waiting on that costs a measurement
nothing.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from bakeoff import command
from bakeoff.errors import Stopped
from bakeoff.measure import interrupt

OWNER = "BAKEOFF_RUN_PID"
GRACE_S = 0.1


def follow(stop: Callable[[], None]) -> None:
    """Call `stop` when the pipe closes, and end this process once its owner has gone."""
    if owner := os.environ.get(OWNER):
        threading.Thread(target=_watch, args=(int(owner), stop), daemon=True).start()


def tie_stage() -> None:
    """A request to stop reaches the stage as SIGTERM would."""

    def stop() -> None:
        if not interrupt.asked():  # by the same Ctrl-C, which must not count twice
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    if OWNER in os.environ:
        signal.signal(signal.SIGTERM, command.interrupt)
        follow(stop)


def kill(processes: Iterable[Any]) -> None:
    import psutil

    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def _watch(owner: int, stop: Callable[[], None]) -> None:
    if os.name == "posix":  # on Windows a blocked read would hold up imports
        os.read(0, 1)
        stop()
    import psutil

    me = psutil.Process()
    with suppress(psutil.Error):
        while owner in [parent.pid for parent in me.parents()]:
            time.sleep(GRACE_S)
    time.sleep(GRACE_S)  # for a live table to give the terminal back
    kill(me.children(recursive=True))
    os._exit(Stopped.exit_code)
