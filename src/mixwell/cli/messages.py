"""Errors and remarks on standard error, in the words of the command line."""

import re
import sys
from collections.abc import Iterable

_OPTIONS = {
    r"transforms=\{.*\}, or (--log .*) with the command": r"\1",
    r'covariance_type="(\w+)"': r"--covariance \1",
    r"\bcovariance_types?\b": "--covariance",
    r"\bn_samples = (\d+), n_components = (\d+)": r"\1 against -k \2",
    r"\bn_components =|\bn_components\b(?= can| must)": "-k",
    r"fixed holds '(\w+)', so \w+ must give": r"--fix holds \1, so --start must give",
    r"\bfixed can hold": "--fix can hold",
    r"\b(\w+)_init\b(\[[\d, ]+\])?(?= (?:is|has|must|should) )": r"--start: \1\2",
    r"^(family|criterion) must be": r"--\1 must be",
    r"labels or init_params name": "--labels names",
    r"Raise max_iter( or tol)?": "Raise --max-iter",
    r'[Tt]he transform "(log|asinh)"': r"--\1",
    r'transforms=\{[^}]*: "(log|asinh)"[^}]*\}': r"--\1",
    r"\bnoise=True": "--noise",
    r"(?<!')\bsample_weight\b": "--frequency",
    r"(?<!')\bsurvey_weight\b": "--weights",
    r"pass group=": "pass --group ",
    r"^X has": "The table has",
    r"(?<=: )X has": "the table has",
    r"found nan, but (\w+)Mixture can't take a gap \(NaN\)": r"a gap, which \1 mixtures can't take",
}


def reworded(message: str) -> str:
    """With options in the place of Python's arguments."""
    for pattern, option in _OPTIONS.items():
        message = re.sub(pattern, option, message)
    return message


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: " * bool(error.filename) + f"{error.strerror}."
    if isinstance(error, ValueError | OSError | ImportError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory. Try fewer columns or components."
    cause = str(error).partition("\n")[0]
    return f"Unexpected {type(error).__name__}: {cause}\nSet MIXWELL_DEBUG=1 for a traceback."


def tell(kind: str, message: str) -> None:
    """Write at most two lines, in which nothing can command the terminal."""
    from mixwell.presentation.text import printable

    lines = f"{kind}: {reworded(message)}".split("\n", 1)
    print("\n".join(map(printable, lines)), file=sys.stderr)


def tell_notes(notes: Iterable[str]) -> None:
    for note in notes:
        tell("Note", note)
