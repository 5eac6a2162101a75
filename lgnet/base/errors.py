"""Errors that users can act on. Commands print them without a traceback."""

import difflib
from collections.abc import Iterable, Sequence

# Spelt almost alike, so the nearest name would be the wrong one.
_OPPOSITES = {"male": "female", "female": "male", "man": "woman", "woman": "man"}


class LGNetError(Exception):
    """Bad input, settings or files. The message names the cause and, where there is one, the fix."""


class ImageError(LGNetError):
    """An image that cannot be read."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    by_folded = {other.casefold(): other for other in known}
    if opposite := by_folded.get(_OPPOSITES.get(name.casefold(), "\0")):
        return f"'{opposite}' is its opposite, so a search for it is '-{opposite}'."
    if close := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[close[0]]}'?"
    return f"Choose from: {', '.join(by_folded.values())}."


def find_name(name: str, attributes: Sequence[str]) -> int:
    """The position of an attribute, named in any letter case."""
    folded = [attribute.casefold() for attribute in attributes]
    if name.casefold() not in folded:
        raise LGNetError(f"There is no attribute '{name}'. {suggestion(name, attributes)}")
    return folded.index(name.casefold())
