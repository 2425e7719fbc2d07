"""The routes of `bakeoff serve`. Nothing that a client sends is ever logged."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import msgspec
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from bakeoff.console import say
from bakeoff.deploy import systemone
from bakeoff.deploy.admission import MAX_ROWS, Admission, Refusal, body_of
from bakeoff.deploy.answers import typed
from bakeoff.deploy.decider import Decider, Input
from bakeoff.errors import BakeoffError, DataError
from bakeoff.records import Answer

T = TypeVar("T")
WORKERS = 8  # requests that each winner works on at once
HEALTH_S = 5
LOG_S = 10  # between two lines about an outage
THE_TEXTS_FAULT = ("empty_text", "too_long", "refused")


class Asked(msgspec.Struct, forbid_unknown_fields=True):
    task: str | None = None
    text: str | None = None
    row: dict[str, Any] | None = None
    rows: list[str | dict[str, Any]] | None = None


class Desk:
    """One winner, with threads of its own, so that a slow one holds up no other."""

    def __init__(self, decider: Decider) -> None:
        self.decider, self.winner = decider, decider.winner
        workers = max(WORKERS, decider.in_flight)
        self._pool, self._free = ThreadPoolExecutor(workers), asyncio.Semaphore(workers)
        self._look: asyncio.Future[None] | None = None
        self._quiet_until = 0.0

    async def answers(self, rows: Sequence[Input], request: Request) -> list[Answer]:
        waits = self._free.locked()
        async with self._free:
            if waits and await request.is_disconnected():
                raise ClientDisconnect
            try:
                loop = asyncio.get_running_loop()
                return await loop.run_in_executor(self._pool, self.decider.answers, rows)
            except BakeoffError as error:
                raise Refusal(503, self._log(str(error)), {"retry-after": "1"}) from None

    async def trouble(self) -> str:
        """Why it cannot answer now, or nothing. Callers share one look."""
        if not self._look or self._look.done():
            self._look = asyncio.get_running_loop().run_in_executor(None, self.decider.check)
        look = self._look
        await asyncio.wait([look], timeout=HEALTH_S)
        if not look.done():
            return self._log(f"The model has not answered in {HEALTH_S} s.")
        return self._log(str(look.exception() or ""))

    def _log(self, trouble: str) -> str:
        if trouble and time.monotonic() >= self._quiet_until:
            say(f"{self.winner.task.name}: {trouble}")
            self._quiet_until = time.monotonic() + LOG_S
        return trouble


class Service:
    def __init__(self, deciders: Sequence[Decider], admission: Admission) -> None:
        self._desks = {decider.winner.task.name: Desk(decider) for decider in deciders}
        self._admission = admission
        self.app = Starlette(
            routes=[
                Route("/v1/decide", self._guarded(self._decide), methods=["POST"]),
                Route("/v1/systemone", self._guarded(self._systemone), methods=["POST"]),
                Route("/v1/models", self._guarded(self._models)),
                Route("/health", self._health),
            ]
        )

    def _guarded(
        self, route: Callable[[Request], Awaitable[object]]
    ) -> Callable[[Request], Awaitable[Response]]:
        async def respond(request: Request) -> Response:
            try:
                if refused := self._admission.refusal(request):
                    raise refused
                with self._admission.place():
                    return _json(await route(request))
            except Refusal as refusal:
                return _json({"detail": refusal.detail}, refusal.status, refusal.headers)
            except ClientDisconnect:
                return Response(status_code=499)
            except Exception as error:  # its message or traceback might quote a text
                say(f"{request.url.path} failed with {type(error).__name__}.")
                return _json({"detail": "bakeoff failed on this request."}, 500)

        return respond

    async def _decide(self, request: Request) -> object:
        asked = await _parsed(request, Asked)
        single = [each for each in (asked.text, asked.row) if each is not None]
        if len(single) + (asked.rows is not None) != 1:
            raise _invalid("Give one of text, row and rows.")
        rows = asked.rows or single
        if len(rows) > MAX_ROWS:
            raise Refusal(413, f"A request may have {MAX_ROWS:,} rows; send fewer.")
        name = next(iter(self._desks)) if asked.task is None else asked.task
        if name not in self._desks or (asked.task is None and len(self._desks) > 1):
            raise _invalid(f"Give task, one of {', '.join(self._desks)}.", "task")
        desk = self._desks[name]
        try:
            for row in rows:
                desk.decider.cells(row)
        except DataError as error:
            raise _invalid(str(error), "row" if single else "rows") from None
        answers = [typed(desk.winner, answer) for answer in await desk.answers(rows, request)]
        return answers[0] if single else {"answers": answers}

    async def _systemone(self, request: Request) -> object:
        asked = await _parsed(request, systemone.Request)
        if asked.assets:
            raise _invalid("The winners were measured on text alone; send no assets.", "assets")
        rows = {name: self._row(name, each, asked.state) for name, each in asked.questions.items()}
        answers = {}
        for name, row in rows.items():
            (answer,) = await self._desks[name].answers([row], request)
            if not answer.ok:
                problem = f"{name} has no answer: {answer.error}."
                ours = answer.error not in THE_TEXTS_FAULT
                raise Refusal(502, problem) if ours else _invalid(problem, "state")
            answers[name] = answer
        attempts = [attempt for answer in answers.values() for attempt in answer.attempts]
        winners = {name: self._desks[name].winner for name in answers}
        return {
            "model": "+".join(dict.fromkeys(winner.model.name for winner in winners.values())),
            "answers": {name: typed(winners[name], answer) for name, answer in answers.items()},
            "usage": {
                "input_tokens": sum(attempt.input_tokens or 0 for attempt in attempts),
                "output_tokens": sum(attempt.output_tokens or 0 for attempt in attempts),
            },
        }

    def _row(self, name: str, question: systemone.Question, state: object) -> Input:
        problem = "No winner was measured on a question of this name."
        if desk := self._desks.get(name):
            try:
                return systemone.row(desk.winner.task, question, state)
            except DataError as error:
                problem = str(error)
        desks = {name: desk} if desk else self._desks
        served = {task: systemone.measured(each.winner.task) for task, each in desks.items()}
        told = msgspec.json.encode(served).decode()
        raise _invalid(f"{problem} What is served: {told}", "questions", name)

    async def _models(self, _: Request) -> object:
        return {
            "models": [
                {
                    "name": name,
                    "description": f"{desk.winner.model.name}, {desk.winner.accuracy:.1%} right",
                    "release_date": desk.winner.measured or "",
                    "columns": desk.decider.columns,
                    "question": systemone.measured(desk.winner.task),
                }
                for name, desk in self._desks.items()
            ]
        }

    async def _health(self, request: Request) -> Response:
        """Its status needs no key, for a load balancer's sake."""
        troubles = await asyncio.gather(*(desk.trouble() for desk in self._desks.values()))
        told: dict[str, object] = {"status": "down" if any(troubles) else "ok"}
        if not self._admission.refusal(request):
            told["tasks"] = {n: t or "ok" for n, t in zip(self._desks, troubles, strict=True)}
        return _json(told, 503 if any(troubles) else 200)


async def _parsed(request: Request, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(await body_of(request), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _invalid(f"The body is not the JSON that this route takes: {error}.") from None


def _invalid(problem: str, *where: str) -> Refusal:
    return Refusal(422, [{"loc": ["body", *where], "msg": problem, "type": "value_error"}])


def _json(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")
