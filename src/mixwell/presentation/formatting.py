"""Numbers and users' names as they are shown."""

import math
import re
from typing import Any

from rich.cells import cell_len, set_cell_size

# Control characters, lone surrogates, and the marks that break a line or reverse its direction.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: Any) -> str:
    """With control characters spelt out, so that they can't command a terminal."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def shortened(name: Any, width: int = 36) -> str:
    """Without its middle if it is long, since the names of a table often differ only at the end."""
    name = printable(name)
    if cell_len(name) <= width:
        return name
    tail = set_cell_size(name[::-1], width // 3).rstrip()[::-1]
    return f"{set_cell_size(name, width - width // 3 - 3).rstrip()}...{tail}"


def number(value: float, scale: float = 0.0, digits: int = 3) -> str:
    """As precise as `digits` significant digits of `scale`, or else of the value itself."""
    if not math.isfinite(value):
        return "-" if math.isnan(value) else str(value)
    scale = scale if 0 < scale < math.inf else abs(value)
    if not scale:
        return "0"
    last = _exponent(scale) - digits + 1
    if last >= -7 and abs(value) < 1e12 and last <= 6:
        return f"{value:z.{max(-last, 0)}f}"
    if abs(value) < 10.0**last / 2:
        return "0"
    return f"{value:.{min(max(_exponent(value) - last, 0), 15)}e}"


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)) + 1e-9)


def total(value: float) -> str:
    """A log-likelihood or a criterion, whose differences matter at any size."""
    return f"{value:z.2f}" if abs(value) < 1e15 else number(value, digits=6)


def count(value: float) -> str:
    """A number of rows, which weights may make fractional."""
    return f"{value:,.0f}" if value >= 10 or value == round(value) else f"{value:.2g}"


def counted(value: float, noun: str) -> str:
    return f"{count(value)} {noun}{'' if value == 1 else 's'}"


def percent(share: float) -> str:
    return f"{share:.1%}" if share >= 1e-3 or share <= 0 else f"{100 * share:.1g}%"


def omitted(shown: int, n: int, what: str) -> str:
    return f"Showing {shown:,} of {n:,}: {what}. --full or full=True shows all." * (shown < n)
