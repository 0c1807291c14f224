"""What the verifier, the checker and the command line all ask of their user."""

import os
from pathlib import Path

EFFORTS = ("quick", "default", "deep")
DEFAULT_SEED = 0


class UsageError(ValueError):
    """The user's mistake. A command prints it as one message, and exits with 2."""


def write_text(
    place: str | os.PathLike[str], text: str, refusal: type[UsageError] = UsageError
) -> None:
    """Write a file that the user asked for, making its folder if need be."""
    try:
        Path(place).parent.mkdir(parents=True, exist_ok=True)
        Path(place).write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise refusal(f"cannot write {place}: {error.strerror}") from None
