"""What every geometric step asks of its input, and folds that keep related rows together."""

import hashlib
from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lrhnb.arrays import Floats, Ints
from lrhnb.errors import LrhnbError


def as_cloud(points: ArrayLike, name: str = "The point cloud", *, min_rows: int = 2) -> Floats:
    """`points` as a finite float64 matrix, one point a row. A float64 array is not copied."""
    try:
        cloud = np.asarray(points).astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError, RuntimeError) as error:
        raise LrhnbError(
            f"{name} is not a rectangular array of real numbers ({error}). "
            "Pass a NumPy array; for a tensor, use `.detach().float().cpu().numpy()`."
        ) from error
    if cloud.ndim != 2 or cloud.shape[1] == 0:
        raise LrhnbError(
            f"{name} has shape {cloud.shape}. Pass a matrix of shape (rows, features), "
            "with one point a row."
        )
    if len(cloud) < min_rows:
        raise LrhnbError(
            f"{name} has too few rows: {len(cloud)}. This step needs at least {min_rows}."
        )
    broken = np.flatnonzero(~np.isfinite(cloud).all(axis=1))
    if len(broken):
        raise LrhnbError(
            f"{name} has NaN or infinite values in {len(broken)} of its {len(cloud)} rows, first "
            f"in row {broken[0]}. Drop those rows, or recompute them in float32 or bfloat16 if "
            "float16 overflowed."
        )
    return cloud


def as_pair(host: ArrayLike, guest: ArrayLike, *, min_rows: int = 2) -> tuple[Floats, Floats]:
    """Two clouds, of any widths, in which row i of each describes the same input."""
    first = as_cloud(host, "The host array", min_rows=min_rows)
    second = as_cloud(guest, "The guest array", min_rows=min_rows)
    if len(first) != len(second):
        raise LrhnbError(
            f"The host array has {len(first)} rows and the guest array has {len(second)}. "
            "Give both the same inputs in the same order."
        )
    return first, second


def _numbered(keys: Iterable[Hashable]) -> Ints:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)


def row_identities(*clouds: Floats) -> Ints:
    """Number the rows by first appearance. Rows share a number if equal in every cloud."""
    # Adding zero turns -0.0 into 0.0, and a digest avoids holding a second copy of the rows.
    return _numbered(
        tuple(hashlib.sha1((row + 0.0).tobytes(), usedforsecurity=False).digest() for row in rows)
        for rows in zip(*clouds, strict=True)
    )


def related_rows(*clouds: Floats, groups: ArrayLike | None = None) -> Ints:
    """Number the sets of rows that are linked by being equal in any cloud, or by `groups`."""
    rows = len(clouds[0])
    labellings = [row_identities(cloud) for cloud in clouds]
    if groups is not None:
        labels = np.asarray(groups)
        if labels.shape != (rows,):
            raise LrhnbError(
                f"`groups` has shape {labels.shape}. Give one label for each of the {rows} rows."
            )
        labellings.append(_numbered(labels.tolist()))
    firsts = np.concatenate([np.unique(ids, return_index=True)[1][ids] for ids in labellings])
    links = (np.tile(np.arange(rows), len(labellings)), firsts)
    graph = coo_array((np.ones(len(firsts)), links), shape=(rows, rows))
    return connected_components(graph, directed=False)[1]


def assign_folds(groups: ArrayLike, folds: int, rng: np.random.Generator) -> Ints:
    """A random fold in 0..folds-1 for each row, never splitting a group, as even as groups allow.

    `groups` has one label a row: `related_rows(host, guest)`, or the text that a token came from.
    """
    members = _numbered(np.asarray(groups).tolist())
    sizes = np.bincount(members)
    if folds < 2:
        raise LrhnbError(f"Held-out scoring needs at least 2 folds, not {folds}.")
    if len(sizes) < folds:
        raise LrhnbError(
            f"Too few distinct rows for {folds} folds: there are {len(sizes)}, once duplicates and "
            "groups are kept together. Add distinct inputs or use fewer folds."
        )
    shuffled = rng.permutation(len(sizes))
    fold_of_group, load = np.empty_like(sizes), np.zeros(folds, dtype=np.int64)
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        fold_of_group[group] = load.argmin()
        load[fold_of_group[group]] += sizes[group]
    return fold_of_group[members]


def distinct_rows(*clouds: Floats) -> Ints:
    """The indices of the rows that are not a repeat, in every cloud, of an earlier row."""
    return np.unique(row_identities(*clouds), return_index=True)[1]
