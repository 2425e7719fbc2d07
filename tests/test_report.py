import html
import json
import os
import re
import shutil
import subprocess

import pytest
from fields import field, setup
from helpers import synthetic
from msgspec.structs import replace

from bakeoff.report import axes, blocks, charts, pages, terminal, tracking
from bakeoff.report.run import Run
from bakeoff.scoring.summarise import summarise

HOSTILE = "<img src=x onerror=a()>|*[x](y)$z$\x1b[2J"


def publish_to(path, results):
    """Returns the page, the Markdown and the terminal's text."""
    summary = summarise(results)
    tracking.write(path, summary, results.manifest)
    pages.write(path, summary, results.manifest, [])
    written = [(path / f"report.{kind}").read_text("utf-8") for kind in ("html", "md")]
    return *written, terminal.render(summary, results.manifest)


def with_rows(results, change):
    """`change` gets each row and its number, and returns a row or None."""
    rows = (change(row, int(row.example_id.split(":")[1])) for row in results.rows)
    return replace(results, rows=[row for row in rows if row])


def metrics(path):
    return {file.stem: json.loads(file.read_text()) for file in (path / "metrics").iterdir()}


def test_names_labels_and_questions_stay_text(tmp_path):
    results = field(
        {f"../a{HOSTILE}": 0.9, f"../b{HOSTILE}": 0.5},
        30,
        labels=[HOSTILE, "b"],
        tasks=[HOSTILE],
        lengths=(0, 9),
        task={"question": HOSTILE, "variants": {HOSTILE: f"{HOSTILE}?"}},
        busy=True,
    )
    page, markdown, printed = publish_to(tmp_path, results)
    assert "<img" not in page + markdown and "&lt;img" in page
    assert r"\|\*\[x\](y)\$z\$" in markdown and "[x](y)" not in markdown
    assert "\x1b" not in printed + markdown and "<pre>bakeoff" not in page
    assert len(metrics(tmp_path)) == 4


def test_the_verdict_comes_first_and_the_page_needs_no_network(tmp_path):
    results = field({"a": 0.9, "b": 0.5}, 100, lengths=(0, 9), busy=True)
    page, markdown, printed = publish_to(tmp_path, results)
    assert printed.startswith("Verdict") and "0 words  9 words" in printed
    assert re.findall("^## (.*)", markdown, re.M)[0] == "Verdict"
    assert re.findall("<h2>(.*?)</h2>", page)[0] == "Verdict"
    assert page.count("<figure>") == 4 + 4 and not re.search(r"https?:|<script|<link", page)
    for technical in ("NLL", "ECE", "retime=true"):
        assert markdown.index(technical) > markdown.index("## The effect of background words")
        assert technical not in printed


def test_one_task_fits_a_screen(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    results = field({"tfidf": 0.7, "minilm": 0.85, "smollm2_135m": 0.3, "smollm2_360m": 0.5})
    lines = publish_to(tmp_path, results)[2].splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 100


def test_a_candidate_that_left_the_race_is_compared_on_its_own_rows(tmp_path):
    results = field({"a": 0.9, "b": 0.2}, config={"race": True, "samples_per_task": 300})
    raced = with_rows(
        results, lambda r, n: replace(r, rank=n) if r.model == "a" or n < 40 else None
    )
    _, markdown, printed = publish_to(tmp_path, raced)
    first = [[r.correct for r in raced.rows if r.model == model][:40] for model in "ab"]
    assert f"{(sum(first[1]) - sum(first[0])) / 0.4:+.1f} on 40" in printed
    assert "Rows differ" in printed and "took 340 of 600 decisions" in printed
    assert "| b (json) | ruled out by a (json) | 40 |" in markdown
    assert {name: found["rows"] for name, found in metrics(tmp_path).items()} == {
        "a-json-0": 300,
        "b-json-0": 40,
    }


def test_a_variant_is_named_everywhere_with_its_raw_figure(tmp_path):
    def as_variant(row, _):
        if row.model == "a":
            return row
        raw = {"raw_prediction": 0, "raw_probabilities": [0.8, 0.1, 0.1]}
        return replace(row, model="a", variant="short", **raw)

    results = field({"a": 0.5, "b": 0.9}, task={"variants": {"short": "Well?"}})
    page, markdown, printed = publish_to(tmp_path, with_rows(results, as_variant))
    assert all("a (json, short)" in text for text in (page, markdown, printed))
    assert "Variant short asks “Well?”" in markdown and "90.0% (raw 33.3%)" in markdown
    assert metrics(tmp_path)["a-json-short-0"]["accuracy"] == 0.9


def test_costs_bring_recall_precision_and_thresholds(tmp_path):
    task = {"type": "noul", "costs": [1.0, 5.0]}
    results = field({"a": 0.8}, labels=["no", "yes"], task=task)
    _, markdown, printed = publish_to(tmp_path, results)
    found = sum(row.correct for row in results.rows if row.gold)
    weighted = (5 * found + (240 - found)) / (6 * 150)
    assert f"{weighted:.1%} right, weighted by cost" in printed
    assert f"| yes | 150 | 5 | {found / 150:.1%} |" in markdown
    assert "Its AUC is" in markdown and "| Yes from |" in markdown
    assert metrics(tmp_path)["a-json-0"]["weighted"] == round(weighted, 4)


def test_the_curve_under_costs_is_weighted_like_the_target_beside_it():
    results = field({"a": 0.8}, classes=2, task={"costs": [1.0, 5.0]})
    summary = summarise(results)
    (cell,) = summary.cells
    chart = charts.automation(Run(summary, results.manifest), cell)
    assert chart.dots[-1].y == pytest.approx(cell.weighted_accuracy) != cell.accuracy


@pytest.mark.parametrize(
    ("threshold", "shown"),
    [(0.82561, "0.8257"), (0.5, "0.5000"), (0.99997612, "0.9999762"), (1.0, "1.0000")],
)
def test_a_threshold_is_rounded_up_but_never_to_one(threshold, shown):
    assert blocks.cutoff(threshold) == shown


def test_the_threshold_is_named_after_the_field_of_an_answer_that_it_is_on(tmp_path):
    markdown = publish_to(tmp_path, field({"a": 0.8}, 600))[1]
    assert "Where the probability of its answer is at least" in markdown
    assert "confidence" not in markdown.replace("95% confidence", "").lower()


def test_a_cascade_says_what_it_passes_on(tmp_path):
    results = field({"both": 0.9})
    cascade = setup("both", kind="cascade", members=["a", "b"])
    results = replace(results, manifest=replace(results.manifest, setups=[cascade]))
    results = with_rows(results, lambda row, n: replace(row, decided_by="a" if n % 4 else "b"))
    _, markdown, printed = publish_to(tmp_path, results)
    assert "passed on 25.0% of 300 rows to b. Both must be loaded." in markdown
    assert "both its models must be loaded" in " ".join(printed.split())


def test_a_thousand_labels_make_a_small_page(tmp_path):
    page, markdown, _ = publish_to(tmp_path, field({"a": 0.5, "b": 0.6}, 200, classes=1000))
    assert len(page) < 150_000 and len(markdown) < 10_000
    assert "Taken for" in markdown and "label 999" in page


def test_a_run_with_no_answer_at_all_is_reported(tmp_path):
    failed = {"ok": False, "error": "timeout", "prediction": None, "probabilities": None}
    results = with_rows(field({"a": 0.5}, 20), lambda row, _: replace(row, **failed))
    printed = " ".join(publish_to(tmp_path, results)[2].split())
    assert "None: no candidate" in printed and "no answer on 20 of 20 rows" in printed


@pytest.mark.parametrize("values", [[0], [1], [0.5], [0, 1], [0.949, 0.951], [0.013, 0.87]])
def test_an_axis_holds_its_values_between_a_few_ticks(values):
    times = [value * 10_000 for value in values]
    for axis, shown in ((axes.shares("", values), values), (axes.times("", times), times)):
        assert 1 <= len(axis.ticks) <= axes.MAX_TICKS
        assert all(0 <= axis.place(value) <= 100 for value in shown)


def test_times_get_no_more_labels_than_fit_a_phone():
    assert list(axes.times("", [0.06, 0.85]).ticks.values()) == ["0.1 ms", "0.3 ms", "1 ms"]
    assert len(axes.times("", [1, 10_000]).ticks) == 5


# The page runs no script, so a frame of the given width measures it from outside.
HARNESS = """<iframe src="report.html" width="{width}" onload="
  const page = contentDocument, root = page.documentElement;
  page.querySelectorAll('details').forEach(each => each.open = true);
  const plot = page.querySelector('svg');
  document.title = JSON.stringify([
    root.scrollWidth - root.clientWidth, plot.getBoundingClientRect().width,
    contentWindow.getComputedStyle(page.body).backgroundColor,
    contentWindow.getComputedStyle(plot.querySelector('text')).fill]);
"></iframe>"""


@pytest.mark.external
def test_twelve_candidates_and_77_classes_in_a_browser(tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    results = synthetic([0.5 + n / 30 for n in range(12)], 154, classes=77)
    slowed = with_rows(results, lambda r, _: replace(r, elapsed_ms=10 ** (int(r.model[1:]) / 2.75)))
    publish_to(tmp_path, slowed)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --allow-file-access-from-files" + " --no-sandbox" * (os.geteuid() == 0)
    for width, scheme, paper, ink in (
        (1200, 1, "rgb(255, 255, 255)", "rgb(28, 33, 40)"),
        (375, 0, "rgb(18, 22, 28)", "rgb(228, 233, 239)"),
    ):
        (harness := tmp_path / "harness.html").write_text(HARNESS.format(width=width))
        own = [f"--user-data-dir={tmp_path / 'profile'}", "--host-resolver-rules=MAP * ~NOTFOUND"]
        own.append(f"--blink-settings=preferredColorScheme={scheme}")
        command = [chromium, *flags.split(), *own, harness.as_uri()]
        dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
        overflow, plot, *colours = json.loads(
            html.unescape(re.search("<title>(.*)</title>", dom)[1])
        )
        assert overflow == 0 and plot > 220 and colours == [paper, ink]
