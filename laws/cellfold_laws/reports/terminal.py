"""Text for a terminal, where a user's or a target's words must stay text."""

import re
import sys

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with nothing left in it that could move the cursor or change the colour."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def show(text: str) -> None:
    """Print, also what the terminal's encoding does not have."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
