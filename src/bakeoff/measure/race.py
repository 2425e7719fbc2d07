"""Ask each candidate for more rows only while that can still change a verdict."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from bakeoff import files
from bakeoff.errors import DataError
from bakeoff.measure import standings
from bakeoff.measure.entrant import Entrant
from bakeoff.measure.field import first_turn, is_absent
from bakeoff.measure.recorder import NotLoaded
from bakeoff.records import Candidate, Manifest, Results
from bakeoff.scoring import contests, schedule

ROWS_IF_RULED_OUT = 200  # of a model that must make way for another, and would be slow to get back

Round = list[tuple[Candidate, dict[str, int]]]  # each one's rows by task, once the round is over


def run(field: Sequence[Entrant], entered: Callable[[Entrant], None]) -> None:
    """`field` shares one sample and one set of conditions. `entered` follows each first turn."""
    try:
        for entrant in sorted(field, key=is_absent):
            entrant.ask(first_turn(entrant))
            entered(entrant)
        _rounds(field)
    except NotLoaded:
        _before_a_swap(field)
        raise


def results(field: Sequence[Entrant]) -> Results:
    manifest = _manifest(field)
    rows = [row for entrant in _by_candidate(field).values() for row in entrant.rows()]
    return Results(manifest=manifest, rows=rows)


def _manifest(field: Sequence[Entrant]) -> Manifest:
    entry = field[0].entry
    distinct = _by_candidate(field).values()
    return Manifest(
        config=msgspec.to_builtins(entry.params),
        partial=True,
        tasks=entry.sample.tasks,
        setups=[entrant.setup(task) for entrant in distinct for task in entrant.wordings],
    )


def _rounds(field: Sequence[Entrant]) -> None:
    by_candidate = _by_candidate(field)
    path = _path_of_round(field)
    round_ = _unfinished(path) or _next_round(field)
    while round_:
        # Kept, so that a run that is killed goes on as an unbroken one would.
        files.write_json(path, round_)
        for candidate, wanted in round_:
            by_candidate[candidate].ask(by_candidate[candidate].first(wanted))
        asked, round_ = round_, _next_round(field)
        assert round_ != asked, "a round must add rows"
    path.unlink(missing_ok=True)


def _next_round(field: Sequence[Entrant]) -> Round:
    by_candidate, so_far = _by_candidate(field), results(field)
    bench = field[0].bench
    switch_ms = {candidate: entrant.switch_ms() for candidate, entrant in by_candidate.items()}
    wanted: dict[Candidate, dict[str, int]] = defaultdict(dict)
    for (candidate, task), rows in schedule.wanted(so_far, switch_ms).items():
        wanted[candidate][task] = rows
    if bench.progress.wants_standings():
        bench.progress.standings(*standings.table(contests.verdicts(so_far), so_far.manifest))
    # The model that is loaded goes first, and the field is in the order of its models.
    order = sorted(by_candidate, key=lambda candidate: candidate.model != bench.last_model)
    return [(candidate, wanted[candidate]) for candidate in order if candidate in wanted]


def _before_a_swap(field: Sequence[Entrant]) -> None:
    """The user must load another model, so first get all that may be needed of these."""
    if not (present := [entrant for entrant in field if not is_absent(entrant)]):
        return
    _rounds(present)
    wanted_by_others = {m.server.url for each in field if is_absent(each) for m in each.models}
    in_contention = {
        standing.candidate
        for verdict in contests.verdicts(results(present))
        for standing in verdict.standings
        if standing.state != "ruled out"
    }
    for entrant in present:
        if any(not m.embedded and m.server.url in wanted_by_others for m in entrant.models):
            wanted = entrant.everything()
            if entrant.candidate not in in_contention:
                wanted = dict.fromkeys(wanted, ROWS_IF_RULED_OUT)
            entrant.ask(entrant.first(wanted))


def _by_candidate(field: Sequence[Entrant]) -> dict[Candidate, Entrant]:
    """`auto` may turn out to be a readout that is also entered by name."""
    return {entrant.candidate: entrant for entrant in field}


def _path_of_round(field: Sequence[Entrant]) -> Path:
    manifest = _manifest(field)
    about = [(setup.candidate, setup.task, setup.hash) for setup in manifest.setups]
    name = files.digest(about, manifest.config, manifest.tasks)[:16]
    return files.state_dir() / "rounds" / f"{name}.json"


def _unfinished(path: Path) -> Round:
    with suppress(FileNotFoundError, DataError):
        return files.read_json(path, Round)
    return []
