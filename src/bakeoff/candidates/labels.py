"""The labels' own words, which a head starts from before it has seen a row."""

from bakeoff.records import Question

NEITHER = "Something else, on another subject."


def words(question: Question) -> list[str]:
    """A text for each label. "Yes" and "no" say nothing, so the question stands for yes."""
    described = question.descriptions
    if question.type == "noul":
        return [described.get("no") or NEITHER, described.get("yes") or question.text]
    names = {label: label.replace("_", " ") for label in question.labels}
    return [
        f"{name}: {described[label]}" if described.get(label) else name
        for label, name in names.items()
    ]
