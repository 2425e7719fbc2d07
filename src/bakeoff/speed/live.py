"""Show a speed test while it runs, on standard error."""

import sys
from statistics import fmean

from bakeoff.console import say
from bakeoff.speed import quick, score
from bakeoff.speed.document import Document
from bakeoff.speed.score import Timing
from bakeoff.speed.session import Watcher

_ROW = "{:<16}{:>5}{:>12}{:>14}{:>14}{:>16}"


def table(name: str, *, estimate: bool) -> Watcher:
    """A row per scenario. In a terminal, each repetition rewrites its scenario's row."""
    steps = f"{len(quick.PROBES)} probes" if estimate else f"{len(score.SCENARIOS)} scenarios"
    say(f"Speed test of {name}: a warm-up, then {steps}.")
    say(_ROW.format("test", "runs", "tokens", "prompt t/s", "gen t/s", "first token ms"))

    def watch(scenario: str, runs: list[Timing]) -> None:
        if len(runs) > 1 and sys.stderr.isatty():
            print("\x1b[F\x1b[K", end="", file=sys.stderr)
        means = (fmean(getattr(r, f) for r in runs) for f in ("prompt_tps", "gen_tps", "ttft_ms"))
        reached = f"{runs[-1].n_prompt}+{runs[-1].n_gen}"
        say(_ROW.format(scenario, len(runs), reached, *(f"{mean:,.1f}" for mean in means)))

    return watch


def score_line(document: Document) -> str:
    own, totals = document["bakeoff"], document["results_summary"]
    if not totals:
        return "No score: the nine scenarios did not all finish."
    value = totals["performance_score"]
    remarks = ", ".join([score.band(value), *score.caveats(own)])
    return (
        f"LocalScore over HTTP: {int(value)} ({remarks}). "
        f"Prompt {totals['avg_prompt_tps']:,.1f} tokens/s, generation {totals['avg_gen_tps']:,.1f} "
        f"tokens/s, first token {totals['avg_ttft_ms']:,.0f} ms. "
        f"Clock: {' and '.join(own['timing_source'])}."
    )
