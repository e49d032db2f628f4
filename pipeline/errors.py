"""Failures that a user can act on. Each carries the exit status that the command line ends with."""

import difflib
import re
from collections.abc import Iterable

_PASSWORD = re.compile(r"(://[^:/@\s]*:)(?!PASSWORD@).*?@(?![^\s@]*@)")


def without_passwords(text: str) -> str:
    return _PASSWORD.sub(r"\1***@", text)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing where no choice is close."""
    spellings = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower()[:200], spellings, n=1)
    return f' Did you mean "{spellings[close[0]]}"?' if close else ""


def describe(error: BaseException) -> str:
    """For the run history and the terminal, whether or not the failure was foreseen."""
    if isinstance(error, PipelineError):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return "the command was stopped by a signal."
    if isinstance(error, MemoryError):
        return "the command ran out of memory."
    return without_passwords(f"unexpected {type(error).__name__}: {error}")


class PipelineError(Exception):
    """The work failed, and what was published before still stands."""

    exit_status = 1

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


class InputError(PipelineError):
    """The usage, the definition or the data is wrong. Trying again will not help."""

    exit_status = 2


class Rejected(PipelineError):
    """A `require` gate failed. The run is in the history with its metrics."""

    exit_status = 3


class TryAgain(PipelineError):
    """Another run holds the model, or the database is unreachable or went away."""

    exit_status = 75
