"""A row that a healthy server turns down is that row's failure. Many such rows are the set-up's."""

from bakeoff.errors import SetupError, some
from bakeoff.measure.journal import Journal
from bakeoff.records import Answer

IN_A_ROW = 5
MANY = 10
MANY_SHARE = 0.25


class Refusals:
    """Those of one model in one run."""

    def __init__(self, model: str, journal: Journal) -> None:
        self._model, self._journal = model, journal
        self._rows: dict[str, str] = {}  # by their keys in the journal
        self._asked = self._in_a_row = 0

    def count(self, key: str, row: str, answer: Answer) -> None:
        """When they are many, they are taken out of the journal again and the run stops."""
        self._asked += 1
        if answer.error != "refused":
            self._in_a_row = 0
            return
        self._rows[key] = row
        self._in_a_row += 1
        many = len(self._rows) >= max(MANY, MANY_SHARE * self._asked)
        if many or self._in_a_row >= IN_A_ROW:
            self._journal.put_all(dict.fromkeys(self._rows))
            raise SetupError(
                f"The server of {self._model} refused {len(self._rows):,} of {self._asked:,} rows "
                f"with status {answer.attempts[-1].status} ({some(list(self._rows.values()), 5)}), "
                f"so none of those is scored; `bakeoff show {row} --model {self._model} --send` "
                "prints its reason."
            )
