"""How far a rerun may be from the committed report. Also a pytest plugin that teaches nbval so.

Float32 forward passes round differently on different processors, so numbers are compared within
`RELATIVE` and `ABSOLUTE`. A displayed number may also round to its neighbour. Words, counts and
verdicts must match exactly.
"""

import math
import os
import re
from decimal import Decimal

from nbval.plugin import IPyNbCell

from lrhnb.report.agreement import RELATIVE, leaves

ABSOLUTE = RELATIVE / 10

#: Cells with this tag read data that needs a download or a path, and are tested apart.
OPTIONAL = "optional-data"

#: The variable that lists notebooks to be run without comparing their output.
UNCOMPARED = "LRHNB_TEST_UNCOMPARED"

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


def _same(new, old):
    if isinstance(new, float) and isinstance(old, float):
        return close(new, old)
    return same_text(new, old) if isinstance(new, str) and isinstance(old, str) else new == old


def differences(new, old):
    """Each place where two JSON values disagree, in a number or in a sentence."""
    new, old = dict(leaves(new)), dict(leaves(old))
    pairs = {name: (new.get(name, "absent"), old.get(name, "absent")) for name in new | old}
    return {name: pair for name, pair in pairs.items() if not _same(*pair)}


class _Output(str):
    """Text that nbval finds unequal only when it is outside the tolerance."""

    def __ne__(self, other):
        return not same_text(self, other)


def pytest_configure():
    exact = IPyNbCell.compare_outputs

    def compare_outputs(cell, new, old, skip_compare=None):
        uncompared = cell.path.stem[3:] in os.environ.get(UNCOMPARED, "").split()
        if uncompared or OPTIONAL in cell.cell.metadata.get("tags", ()):
            return True
        cell.sanitize = lambda value: _Output(value) if isinstance(value, str) else value
        # Progress bars come and go with the speed of the machine.
        return exact(cell, [out for out in new if out.get("name") != "stderr"], old, skip_compare)

    IPyNbCell.compare_outputs = compare_outputs
