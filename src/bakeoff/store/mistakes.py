"""The rows that were got wrong, with their texts, as a table."""

from bakeoff import catalog, plan
from bakeoff.errors import ConfigError
from bakeoff.files import sha256
from bakeoff.project import dial
from bakeoff.records import KEY_FIELDS, Candidate, Key, Results, Row, key_of
from bakeoff.scoring.pairing import group
from bakeoff.store import private

HEADER = ["id", "task", "question", "text", "gold", "missed"]
Texts = dict[str, tuple[str, str]]  # by example: its question and its text


def table(results: Results) -> list[list[object]]:
    """The header, then a line for each row that some candidate missed."""
    texts = _texts(results)
    keys = list(dict.fromkeys(map(key_of, results.rows)))
    missed = [
        own
        for own in group(results.rows, lambda row: row.example_id).values()
        if not all(row.correct for row in own)
    ]
    # Where candidates confidently agree against the label, the label is often at fault.
    missed.sort(key=lambda own: -sum(_confidence(r) or 0 for r in own if not r.correct) / len(own))
    header = [f"{name} {what}" for name in _names(keys) for what in ("answer", "confidence")]
    lines: list[list[object]] = [[*HEADER, *header]]
    for own in missed:
        first = own[0]
        question, text = texts.get(first.example_id, ("", ""))
        if not text or first.text_hash not in (None, sha256(text)[:16]):
            question, text = "", "(changed)"
        wrong = f"{sum(not row.correct for row in own)} of {len(own)}"
        answers = {key_of(row): row for row in own}
        cells = [cell for key in keys for cell in _answer(answers.get(key))]
        gold = first.labels[first.gold]
        lines.append([first.example_id, first.task, question, text, gold, wrong, *cells])
    return lines


def _names(keys: list[Key]) -> list[str]:
    conditions = [name for name in KEY_FIELDS if name not in Candidate._fields]
    varied = [name for name in conditions if len({getattr(key, name) for key in keys}) > 1]
    return [
        " ".join([str(key.candidate), *(f"{name}={getattr(key, name)}" for name in varied)])
        for key in keys
    ]


def _confidence(row: Row) -> float | None:
    return row.probabilities[row.prediction or 0] if row.probabilities else None


def _answer(row: Row | None) -> list[object]:
    if row is None:
        return ["(not asked)", ""]
    if (confidence := _confidence(row)) is None:
        return [f"(no answer: {row.error})", ""]
    return [row.labels[row.prediction or 0], round(confidence, 4)]


def _texts(results: Results) -> Texts:
    """Results hold no text. What this project did not keep is drawn from its tables again."""
    texts: Texts = {}
    for info in results.manifest.tasks.values():
        texts |= private.load(info.texts, Texts) or {}
    lacking = [row for row in results.rows if row.example_id not in texts]
    config = results.manifest.config
    for (task, seed), own in group(lacking, lambda row: (row.task, row.seed)).items():
        if task not in catalog.names("task"):
            raise ConfigError(
                f"Results hold no text, and this project has no task '{task}' to read it from; "
                "run this in the project that made them."
            )
        size = config.get("samples_per_task") or len({row.example_id for row in own})
        changes = {"tasks": [task], "samples_per_task": size, "background_words": [0]}
        changes |= {"learn": config.get("learn", False)} | ({} if seed is None else {"seed": seed})
        sample = plan.make(dial.applied(changes)).draw()
        wording = sample.wordings[task][0]
        for example in sample.examples:
            question = wording.case(example.inputs, example.key).question.text
            texts.setdefault(example.id, (question, wording.text_of(example.inputs)))
    return texts
