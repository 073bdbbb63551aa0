"""A name for the way that this machine rounds, since the same code rounds differently elsewhere."""

import numpy as np
import torch

from lrhnb.cache import fingerprint
from lrhnb.models.kernels import linear


def arithmetic() -> str:
    """A hash of the processor, its thread count and the last bits of some fixed computations."""
    values = np.random.default_rng(0).standard_normal((300, 800))
    narrow = torch.from_numpy(values).float()
    with torch.no_grad():
        results = [narrow @ narrow.T, linear(narrow, narrow), narrow.softmax(dim=1)]
    processor = sorted(torch.cpu.get_capabilities().items())
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else None
    spectrum = np.linalg.eigvalsh(values @ values.T)
    return fingerprint((processor, torch.get_num_threads(), gpu, results, spectrum))[:16]
