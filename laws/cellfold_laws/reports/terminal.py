"""Text for a terminal, where a user's or a target's words must stay text."""

import re
import sys
import unicodedata
from typing import Any

#: Control characters, marks of direction and other invisible ones, surrogates, and line breaks.
_UNPRINTABLE = ("Cc", "Cf", "Cs", "Zl", "Zp")


def printable(text: str) -> str:
    """The text with nothing left in it that could move the cursor, or hide or reorder a word."""

    def escaped(match: re.Match[str]) -> str:
        return ascii(match[0])[1:-1] if unicodedata.category(match[0]) in _UNPRINTABLE else match[0]

    return re.sub(r"[^\n -~]", escaped, text)


def printable_values(document: Any) -> Any:
    """A JSON document whose strings stay printable after a reader has decoded them."""
    if isinstance(document, dict):
        return {key: printable_values(value) for key, value in document.items()}
    if isinstance(document, list | tuple):
        return [printable_values(value) for value in document]
    return printable(document) if isinstance(document, str) else document


def show(text: str) -> None:
    """Print, also what the terminal's encoding does not have."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
