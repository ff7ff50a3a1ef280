"""Mistakes that a user can mend, and the wording they share."""

import difflib
from collections.abc import Iterable, Sequence


class UserError(Exception):
    """Bad input. The command line prints the message alone, with no traceback."""


def refuse(problems: Sequence[str], shown: int = 10) -> None:
    """Raise one error for all the problems, if there are any."""
    if problems:
        raise UserError(listed(problems, shown))


def listed(problems: Sequence[str], shown: int = 10) -> str:
    if len(problems) == 1:
        return problems[0]
    rest = [f"... and {len(problems) - shown:,} more"] if len(problems) > shown else []
    return "\n  ".join([f"{len(problems):,} problems:", *problems[:shown], *rest])


def unknown(what: str, name: object, known: Iterable[str]) -> UserError:
    """Give an error for a wrong name, with the nearest right one."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(str(name), choices, n=1, cutoff=0.5)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return UserError(f"unknown {what} '{name}'.{hint} Choices: {', '.join(choices) or 'there are none'}.")
