"""How far a rerun may be from the committed report. Also a pytest plugin that teaches nbval so.

Float32 forward passes round differently on different processors, so numbers are compared within
`RELATIVE` and `ABSOLUTE`. A displayed number may also round to its neighbour. Words, counts and
verdicts must match exactly.
"""

import math
import re
from decimal import Decimal

from nbval.plugin import IPyNbCell

RELATIVE, ABSOLUTE = 2e-3, 2e-4

#: Cells with this tag read data that needs a download or a path, and are tested apart.
OPTIONAL = "optional-data"

# Digits that are part of a word, such as a hash or `gpt2`, are text.
_NUMBER = re.compile(r"(?<![\w.])([-+]?\d+(?:\.\d+)?(?:e[-+]?\d{1,3})?)(?!\w)")


def close(first, second, slack=0.0):
    return math.isclose(first, second, rel_tol=RELATIVE, abs_tol=ABSOLUTE + slack)


def same_text(first, second):
    firsts, seconds = (_NUMBER.split(text.replace("−", "-")) for text in (first, second))
    numbers = zip(firsts[1::2], seconds[1::2], strict=False)
    return firsts[::2] == seconds[::2] and all(_same_number(a, b) for a, b in numbers)


def _same_number(first, second):
    last_digit = min(Decimal(text).as_tuple().exponent for text in (first, second))
    if last_digit == 0:
        return float(first) == float(second)
    return close(float(first), float(second), slack=10.0**last_digit)


def differences(new, old, path=""):
    """Each place where two JSON values disagree."""
    if isinstance(old, dict) and isinstance(new, dict) and new.keys() == old.keys():
        return [line for key in old for line in differences(new[key], old[key], f"{path}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(new) == len(old):
        return differences(dict(enumerate(new)), dict(enumerate(old)), path)
    if isinstance(old, float) and isinstance(new, float):
        same = close(new, old)
    else:
        same = same_text(new, old) if isinstance(old, str) and isinstance(new, str) else new == old
    return [] if same else [f"{path}: {new!r:.200} was {old!r:.200}"]


class _Output(str):
    """Text that nbval finds unequal only when it is outside the tolerance."""

    def __ne__(self, other):
        return not same_text(self, other)


def pytest_configure():
    exact = IPyNbCell.compare_outputs

    def compare_outputs(cell, new, old, skip_compare=None):
        if OPTIONAL in cell.cell.metadata.get("tags", ()):
            return True
        cell.sanitize = lambda value: _Output(value) if isinstance(value, str) else value
        # Progress bars come and go with the speed of the machine.
        return exact(cell, [out for out in new if out.get("name") != "stderr"], old, skip_compare)

    IPyNbCell.compare_outputs = compare_outputs
