"""Activations that the user computed elsewhere."""

from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from lrhnb.arrays import Floats
from lrhnb.errors import LrhnbError


def read_activations(source: str | Path) -> Floats:
    """The one (rows, width) matrix in a .npy or .safetensors file. Nothing is unpickled."""
    path = Path(source).expanduser()
    if path.suffix.lower() not in (".npy", ".safetensors"):
        raise LrhnbError(f"'{path.name}' is not a .npy or .safetensors file. Save it as one.")
    if not path.is_file():
        raise LrhnbError(f"There is no file '{path}'. Check the path.")
    try:
        matrix = _npy(path) if path.suffix.lower() == ".npy" else _safetensors(path)
    except (ValueError, EOFError, SafetensorError) as error:
        raise LrhnbError(
            f"'{path.name}' is damaged or holds Python objects. Save a plain numeric array."
        ) from error
    if matrix.ndim != 2:
        raise LrhnbError(
            f"'{path.name}' has shape {matrix.shape}. Save one layer, pooled over tokens, as a "
            "matrix with one row for each input."
        )
    return matrix


def _npy(path: Path) -> Floats:
    with path.open("rb") as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def _safetensors(path: Path) -> Floats:
    # Through torch, because NumPy has no bfloat16.
    with safe_open(path, framework="pt") as file:
        names = file.keys()
        if len(names) != 1:
            raise LrhnbError(f"'{path.name}' holds {len(names)} tensors. Save only one in it.")
        tensor = file.get_tensor(names[0])
    return (tensor.float() if tensor.element_size() < 4 else tensor).numpy()
