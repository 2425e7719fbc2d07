"""The one next step that would help most."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from bakeoff.config import NAME, YAML_WORDS
from bakeoff.records import CascadeHint
from bakeoff.report.blocks import Command, Finding, duration, goal, listed, percent
from bakeoff.report.run import Run
from bakeoff.report.verdicts import WORTH_AUTOMATING, fit_to_use
from bakeoff.scoring.summary import CellScore, Standing, Verdict

HEADS = {"tfidf": "tfidf", "embedding": "minilm"}  # the shipped model of each kind
SMALL_MODELS, STRONGER_MODEL = {"smollm2_135m", "smollm2_360m"}, "smollm2_1_7b"
FEW_ROWS_A_LABEL = 100  # below this, a head still gains quickly from more
FEW_LABELS = 20  # above this, examples fill the prompt and small chat models trail the heads
USUAL_SAMPLE = 2000
UNRACED_SAMPLE = 600  # every candidate answers them all
PROMISING = 0.6  # an accuracy from which the surest rows may reach the target
ADD_ROWS = "Add them to the table, then run again"


@dataclass(frozen=True)
class Step:
    advice: str
    command: str = ""
    names: tuple[str, ...] = ()  # all that the command takes from the results

    @property
    def blocks(self) -> list[str]:
        """Results may come from anyone, so a name that a shell could misread voids the command."""
        if self.command and all(_checked(name) for name in self.names):
            return [Finding(f"Next: {self.advice}:"), Command(self.command)]
        return [Finding(f"Next: {self.advice}.")]


def next_step(run: Run, verdict: Verdict) -> list[str]:
    """For a task's verdict. Results that record no settings of ours have no project to change."""
    cell = run.featured(verdict)
    if not (cell and run.manifest.config.get("models")):
        return []
    return next(_Adviser(run, verdict, cell).steps()).blocks


def _checked(name: str) -> bool:
    return bool(NAME.fullmatch(name)) and name.lower() not in YAML_WORDS


class _Adviser:
    def __init__(self, run: Run, verdict: Verdict, cell: CellScore) -> None:
        self.run, self.verdict, self.cell = run, verdict, cell
        self.name, self.task = cell.task, run.task(cell.task)
        self.models: list[str] = [str(model) for model in run.manifest.config["models"]]
        self.chats = {s.model for s in verdict.standings if run.kind(s.model) == "chat"}

    def steps(self) -> Iterator[Step]:
        """Every step that applies, the most helpful first."""
        run, verdict = self.run, self.verdict
        proven = verdict.status == "proven"
        if run.manifest.limit:
            yield Step("the set-up works, so run the same command without its limit")
        if run.summary.partial:
            yield Step("finish the run; the same command resumes it")
        if verdict.chosen:
            yield from self._cascade(verdict.chosen)
        if proven and verdict.good_enough == "yes":
            yield self._export()
        yield from self._learn()
        if verdict.reason == "max_p95_ms":
            yield Step("raise max_p95_ms in params.yaml, or run on a faster machine")
        if proven:
            yield from self._insist()
        if fit_to_use(run, verdict) or (proven and run.rules.min_accuracy):
            yield self._export()
        if verdict.chosen:
            yield from self._less_background(verdict.chosen)
            yield from self._more_rows(verdict.chosen)
        yield from self._more_accuracy()

    def _export(self) -> Step:
        flags = {"task": self.name}
        if self.run.varied:  # the task has several verdicts
            flags |= {flag: name for flag, name in self.cell.candidate._asdict().items() if name}
        command = " ".join(["bakeoff export", *(f"--{f} {name}" for f, name in flags.items())])
        if len(self.run.tasks) > 1:  # or each task's winner would replace the last
            command += f" --out winner-{self.name}.json"
        return Step("export it, to decide new rows or serve it", command, tuple(flags.values()))

    def _with_models(self, advice: str, added: list[str], settings: str = "") -> Step:
        models = list(dict.fromkeys([*self.models, *added]))
        return Step(advice, f"bakeoff run {settings}models={','.join(models)}", tuple(models))

    def _learn(self) -> Iterator[Step]:
        kinds = {self.run.kind(model) for model in self.models}
        lacking = [m for kind, m in HEADS.items() if kind not in kinds and m not in self.models]
        learning = self.run.manifest.config.get("learn")
        if lacking:
            advice = f"try {listed(lacking)}, to learn from your rows and decide in milliseconds"
            yield self._with_models(advice, lacking, "" if learning else "learn=true ")
        elif not learning:
            yield Step("let the candidates learn from some of your rows", "bakeoff run learn=true")

    def _cascade(self, chosen: Standing) -> Iterator[Step]:
        entered = [setup.members for setup in self.run.manifest.setups]
        for hint in sorted(self.run.manifest.cascade_hints, key=lambda h: (-h.accuracy, h.mean_ms)):
            if hint.task != self.name or [hint.first, hint.then] in entered:
                continue
            if (rival := self._yardstick(hint, chosen)) and self._beats(hint, rival, chosen):
                name = f"{hint.first}_then_{hint.then}"[:64]
                yield Step(
                    f"try asking {hint.then} only where {hint.first} is unsure. On {hint.rows:,} "
                    f"training rows that was {percent(hint.accuracy)} right at about "
                    f"{duration(hint.mean_ms)}, against {percent(hint.alone[rival])} for {rival}. "
                    "Its threshold was chosen on those rows, so expect less",
                    f"bakeoff add-model {name} --cascade {hint.first},{hint.then} && bakeoff run",
                    (hint.first, hint.then),
                )

    def _yardstick(self, hint: CascadeHint, chosen: Standing) -> str | None:
        """A model with a figure on the hint's rows: the chosen one, or one that is no worse."""
        known = [s for s in self.verdict.standings if s.model in hint.alone and not s.variant]
        if chosen in known:
            return chosen.model
        return next((s.model for s in known if s.gap >= chosen.gap), None)

    def _beats(self, hint: CascadeHint, rival: str, chosen: Standing) -> bool:
        """As a verdict would see it: better by the margin, or as good and much faster."""
        if hint.mean_ms > (self.run.rules.max_p95_ms or math.inf):
            return False
        gain = hint.accuracy - hint.alone[rival]
        faster = hint.mean_ms <= (chosen.mean_ms or 0) / 2
        return gain >= self.run.rules.margin or (gain >= 0 and faster)

    def _insist(self) -> Iterator[Step]:
        """The margin can favour a fast candidate that misses the target over one that meets it."""
        target = self.run.rules.target_accuracy
        for rival in self.verdict.standings:
            if rival.good_enough == "yes" and rival.state != "too slow":
                yield Step(
                    f"{rival.candidate} does meet the target, so ask for {goal(target)} at least",
                    f"bakeoff run min_accuracy={target:g}",
                )

    def _less_background(self, chosen: Standing) -> Iterator[Step]:
        longest = self.run.cells(self.verdict, chosen.candidate)[-1]
        loss = self.cell.judged_accuracy - longest.judged_accuracy
        if longest.background_words > self.cell.background_words and loss > self.run.rules.margin:
            yield Step(
                "background words hurt it. If you can keep them out of your texts, judge without",
                f"bakeoff run background_words={self.cell.background_words}",
            )

    def _more_rows(self, chosen: Standing) -> Iterator[Step]:
        verdict, most = self.verdict, self.task.judgeable_rows or self.verdict.rows_available or 0
        # More rows only sharpen the figures, which is no help where they are plainly too low.
        found = self.cell.automation
        too_low = found.status == "not_certified" and found.share_seen < WORTH_AUTOMATING
        if chosen.good_enough == "no" and (too_low or chosen.accuracy < PROMISING):
            return
        asked = max(self.task.sampled_rows or 0, chosen.rows)
        wanted = verdict.rows_per_task_needed or USUAL_SAMPLE
        if verdict.saving:  # a race asks only what it needs, so a generous limit costs little
            wanted = max(wanted, USUAL_SAMPLE)
        wanted = min(wanted, most)
        if chosen.left == "proven":  # a race would stop there again, whatever its limit
            rows = max(UNRACED_SAMPLE, *(2 * cell.total for cell in self.run.summary.cells))
            yield Step(
                "the race stopped at its proof, so judge on more rows without it",
                "bakeoff run race=false" + (f" samples_per_task={rows}" if rows < asked else ""),
            )
        elif wanted > asked:
            yield Step("judge on more rows", f"bakeoff run samples_per_task={wanted}")
        elif chosen.rows >= most > 0 and self._own_table:
            # Some of the new rows will be set apart for learning too.
            lacking = (verdict.rows_lacking or 0) * max(self.task.rows or 0, most) / most
            more = f"about {100 * math.ceil(lacking / 100):,} more" if lacking else "more"
            advice = f"label {more} rows, as the {most:,} there are to judge are too few"
            yield Step(f"{advice}. {ADD_ROWS}", "bakeoff run")

    def _more_accuracy(self) -> Iterator[Step]:
        labels, learnt = len(self.cell.labels), self.task.training_rows
        scarce = self._own_table and learnt < FEW_ROWS_A_LABEL * labels
        more_labels = Step(
            f"label more rows, as it learnt {labels:,} labels from only {learnt:,}. {ADD_ROWS}",
            "bakeoff run",
        )
        if scarce and self.cell.model not in self.chats:
            yield more_labels
        if labels <= FEW_LABELS:
            if self.chats and learnt >= 2 * labels and not self.task.variants:
                yield Step(
                    "show the language models two examples of each label",
                    f"bakeoff add-variant {self.name} examples --shots 2 && bakeoff run",
                    (self.name,),
                )
            if self.chats <= SMALL_MODELS and STRONGER_MODEL not in self.models:
                yield self._with_models("try a stronger model (3.4 GB)", [STRONGER_MODEL])
        if scarce:
            yield more_labels
        yield Step(
            "read the rows that it gets wrong, for labels that are mistaken or overlap",
            "bakeoff errors",
        )

    @property
    def _own_table(self) -> bool:
        return not self.task.demo and "repo" not in self.task.source
