import json
from pathlib import Path

import pytest
from helpers import REPO

from bakeoff.deploy import winner
from bakeoff.deploy.answers import clears_threshold
from bakeoff.errors import DataError
from bakeoff.records import Answer

OLD = REPO / "tests" / "format_1" / "project" / "winner.json"


@pytest.mark.parametrize(
    ("raw", "final", "clears"),
    [
        ([0.9, 0.05, 0.05], [0.6, 0.2, 0.2], True),
        ([0.8, 0.1, 0.1], [0.98, 0.01, 0.01], False),
        ([0.9, 0.05, 0.05], [0.04, 0.01, 0.95], False),
    ],
)
def test_its_threshold_stays_on_the_raw_answer(raw, final, clears):
    answer = Answer(
        ok=True,
        probabilities=final,
        prediction=final.index(max(final)),
        raw_probabilities=raw,
        raw_prediction=0,
        elapsed_ms=1,
    )
    assert clears_threshold(winner.load(OLD), answer) == clears


def test_it_may_be_moved_and_not_reworded(tmp_path):
    stored, path = json.loads(OLD.read_text("utf-8")), Path(tmp_path, "winner.json")
    stored["model"]["server"]["url"] = "http://elsewhere.invalid"
    path.write_text(json.dumps(stored))
    assert winner.load(path).model.model.server.url == "http://elsewhere.invalid"
    stored["task"]["question"] = "Which?"
    path.write_text(json.dumps(stored))
    with pytest.raises(DataError, match="it was edited"):
        winner.load(path)
