"""One page that compares hardware, by model and runtime."""

from collections import defaultdict
from collections.abc import Sequence

from bakeoff.report.blocks import Section, duration, fixed, table
from bakeoff.report.pages import render
from bakeoff.speed.imported import Entry
from bakeoff.speed.score import band


def page(entries: Sequence[Entry]) -> str:
    groups = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: -entry.summary["performance_score"]):
        groups[f"{entry.model}, on {entry.runtime}"].append(entry)
    sections = [
        Section(
            title,
            [
                table(
                    group,
                    [
                        ("Hardware", lambda e: e.hardware),
                        ("Measured", lambda e: e.method),
                        ("Band", lambda e: band(e.summary["performance_score"])),
                        ("Score", lambda e: int(e.summary["performance_score"])),
                        ("Prompt tokens/s", lambda e: fixed(e.summary["avg_prompt_tps"], 0)),
                        ("Generated tokens/s", lambda e: fixed(e.summary["avg_gen_tps"], 1)),
                        ("First token", lambda e: duration(e.summary["avg_ttft_ms"])),
                    ],
                    text_columns=3,
                )
            ],
        )
        for title, group in sorted(groups.items())
    ]
    return render("leaderboard.html.jinja", sections=sections)
