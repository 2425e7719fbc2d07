"""Load the winners, open the port, and answer until told to stop."""

import signal
import socket
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import uvicorn

from bakeoff.console import say
from bakeoff.deploy import winner
from bakeoff.deploy.admission import Admission
from bakeoff.deploy.decider import Decider
from bakeoff.deploy.member import Down
from bakeoff.deploy.service import Service
from bakeoff.errors import ConfigError
from bakeoff.servers import keys


def listen(paths: Sequence[Path], host: str, port: int, in_flight: int | None) -> None:
    admission = Admission(host)
    winners = [winner.load(path) for path in paths]
    tasks = [each.task.name for each in winners]
    if twice := next((task for task in tasks if tasks.count(task) > 1), None):
        raise ConfigError(f"Two winners answer the task {twice}; serve them on different ports.")
    with ExitStack() as stack:
        models = [member.model for each in winners for member in each.members]
        stack.enter_context(keys.among(keys.claims(models)))
        deciders = [
            stack.enter_context(Decider(each, in_flight=in_flight, may_be_down=True))
            for each in winners
        ]
        for task, decider in zip(tasks, deciders, strict=True):
            try:
                decider.check()
            except Down as error:
                say(f"{task} answers with status 503 until its model is there: {error}")
        app = Service(deciders, admission).app
        config = uvicorn.Config(app, log_level="error", access_log=False, ws="none", lifespan="off")
        server = uvicorn.Server(config)
        # uvicorn finishes what is in flight, and then raises the signal again for this handler.
        signal.signal(signal.SIGTERM, server.handle_exit)
        listener = stack.enter_context(_listener(host, port))
        address = f"[{host}]" if ":" in host else host
        say(f"Serving {', '.join(tasks)} at http://{address}:{listener.getsockname()[1]}")
        server.run([listener])


def _listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        why = str(getattr(error, "strerror", None) or error).partition(" (")[0].rstrip(".")
        raise ConfigError(
            f"Cannot listen on {host}, port {port} ({why}); choose another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener
