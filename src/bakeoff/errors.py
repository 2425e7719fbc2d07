"""What can go wrong.

BakeoffError          ends a command with its message and no traceback
├── ConfigError       a setting, name or command line is wrong
├── DataError         a table, pinned file, journal or results folder cannot be used
├── SetupError        the server or model cannot be measured as it is set up
│   ├── Refused       the server turned a request down
│   └── TooLong       an input does not fit the context window, or was cut
├── ServerFault       the server failed in a way that may pass
└── Stopped           Ctrl-C
ModelFailure          the model gave no usable answer, which is a result
"""

import errno
from collections.abc import Iterable, Sequence


class BakeoffError(Exception):
    exit_code = 1


class ConfigError(BakeoffError):
    pass


class DataError(BakeoffError):
    pass


class SetupError(BakeoffError):
    pass


class Refused(SetupError):
    def __init__(self, message: str, status: int = 400, detail: str = "") -> None:
        super().__init__(message)
        self.status = status
        # The server's own words may echo the input, so they stay out of the message.
        self.detail = detail


class TooLong(SetupError):
    pass


class ServerFault(BakeoffError):
    def __init__(self, message: str, status: int | None = None, wait_s: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.wait_s = wait_s


class Stopped(BakeoffError):
    exit_code = 130


class ModelFailure(Exception):
    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause


def unknown(kind: str, name: object, choices: Iterable[str]) -> ConfigError:
    return ConfigError(f"Unknown {kind} '{name}'; the choices are {', '.join(choices)}.")


def some(items: Sequence[str], most: int = 20) -> str:
    """A list for a message, which stays short however many there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def explain(error: BakeoffError | OSError) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        where = f": {error.filename}" if error.filename else ""
        return f"{error.strerror}{where}; free some disk space and run the same command."
    if isinstance(error, OSError):
        return f"{error.strerror}: {error.filename}." if error.filename else f"{error}."
    return str(error)
