import html
import json
import os
import re
import shutil
import subprocess

import pytest
from helpers import synthetic
from msgspec.structs import replace

from bakeoff.report import pages, terminal
from bakeoff.stages import score

HOSTILE = "<img src=x onerror=a()>|*[x](y)$z$\x1b[2J"


def publish_to(path, results):
    summary = score.write_scores(path, results)
    pages.write(path, summary, results.manifest, [])
    print(terminal.render(summary, results.manifest))


def test_names_and_labels_stay_text(tmp_path, capsys):
    results = synthetic([0.9, 0.5], 30, labels=[HOSTILE, "b"], tasks=[HOSTILE], lengths=(0, 9))
    rows = [replace(row, model=f"../{row.model}{HOSTILE}", busy=True) for row in results.rows]
    publish_to(tmp_path, replace(results, rows=rows))
    page, markdown = ((tmp_path / f"report.{kind}").read_text("utf-8") for kind in ("html", "md"))
    assert "<img" not in page + markdown and "&lt;img" in page
    assert r"\|\*\[x\](y)\$z\$" in markdown and "[x](y)" not in markdown
    assert "\x1b" not in capsys.readouterr().out + markdown
    assert len(list((tmp_path / "metrics").iterdir())) == 4


def test_the_verdict_comes_first_and_the_page_needs_no_network(tmp_path, capsys):
    publish_to(tmp_path, synthetic([0.9, 0.5], 100, lengths=(0, 9)))
    page = (tmp_path / "report.html").read_text("utf-8")
    assert capsys.readouterr().out.startswith("Verdict")
    assert re.findall("^## (.*)", (tmp_path / "report.md").read_text("utf-8"), re.M)[0] == "Verdict"
    assert re.findall("<h2>(.*)</h2>", page)[0] == "Verdict"
    assert page.count("<figure>") == 4 + 4 and not re.search(r"https?:|<script|<link", page)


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
def test_twenty_candidates_and_77_classes_in_a_browser(tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    publish_to(tmp_path, synthetic([0.5 + n / 50 for n in range(20)], 154, classes=77))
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
        assert overflow == 0 and plot > 280 and colours == [paper, ink]
