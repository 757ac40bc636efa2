"""The error that the command line prints without a traceback, and help in wording it."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(ValueError):
    """Something that the user gave is wrong or missing. The message says what, and what to do."""


class MissingData(InputError):
    """A dataset's files are not there at all."""


class Damaged(InputError):
    """A file that tdlib wrote is no longer as it was written."""


class WriteError(OSError):
    """A file could not be written. Nothing of it is left."""


def _plain(name: str) -> str:
    return name.strip().lower().replace("-", "_").replace(" ", "_")


def match_name(what: str, name: object, names: Collection[str]) -> str:
    """The one of `names` that is meant, in any letter case and with any of `-`, `_` or a space.

    Anything else is refused, with the nearest name if one is near and with all of them if none is.
    """
    spellings = {_plain(each): each for each in names}
    typed = _plain(str(name))
    if typed in spellings:
        return spellings[typed]
    near = get_close_matches(typed, spellings, n=1) or [s for s in spellings if typed and s.startswith(typed)]
    offer = f"Did you mean '{spellings[near[0]]}'?" if near else f"Choose from: {some(list(names), 20)}."
    raise InputError(f"Unknown {what} {name!r}. {offer}")


def some(names: Sequence[str], most: int = 5) -> str:
    """A list short enough for a message."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def bad_value(error: "ValidationError", name: str | None = None) -> InputError:
    """pydantic's first complaint, in our words."""
    fault = error.errors()[0]
    reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    keys = [key for key in fault["loc"] if isinstance(key, str) and key != "[key]"]
    return InputError(
        f"Bad value {fault['input']!r:.80} for {name or (keys or [error.title])[-1]}: {reason}."
    )
