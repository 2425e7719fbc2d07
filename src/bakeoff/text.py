"""Keep users' text as text, wherever it is shown."""

import re

_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_FORMULA = re.compile(r" *[-=+@\t\r\n\uff0d\uff1d\uff0b\uff20]")  # with their full-width forms
_SIGNED_NUMBER = re.compile(r" *[-+][0-9.,]*([0-9][eE][-+]?[0-9]+)?%?")


def printable(text: str) -> str:
    """Spell out control characters, so that nobody's text can drive a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def markdown(text: str) -> str:
    entities = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
    one_line = printable(text).replace("\n", " ")
    return _MARKDOWN.sub(lambda match: entities.get(match[0], f"\\{match[0]}"), one_line)


def spreadsheet_cell(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula. -5 is none."""
    if isinstance(value, str) and _FORMULA.match(value) and not _SIGNED_NUMBER.fullmatch(value):
        return f"'{value}"
    return value
