"""Progress bars for steps that take more than a moment."""

import os
import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

#: Set in the kernels of `lrhnb run`, whose bars belong on the terminal and not in the notebook.
ON_TERMINAL = "LRHNB_PROGRESS_ON_TERMINAL"


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """Yield `items`, with a bar that appears after two seconds and goes when they end."""
    stream = sys.__stderr__ if ON_TERMINAL in os.environ else sys.stderr
    return tqdm(items, description, total, leave=False, file=stream, delay=2, mininterval=1)
