"""DVC's own commands show what was changed in a task."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.external


def test_a_changed_question_and_a_new_variant_are_in_the_diffs(project):
    project.commit()
    project.git("add", "colours.csv")
    project.run("bakeoff run")
    project.commit()
    task = Path("conf/task/colours.yaml")
    task.write_text(task.read_text("utf-8").replace("What colour", "Which hue"), "utf-8")
    project.cli("add-variant", "colours", "short", "--question", "Colour?")
    shown = [project.run("dvc params diff")]
    project.run("dvc exp run --name reworded")
    shown.append(project.run("dvc exp diff HEAD reworded"))
    for output in shown:
        assert "What colour is it?" in output and "Which hue is it?" in output
        assert "variants.short.question" in output
