"""Faster CPU kernels for the same arithmetic, swapped in for the length of a `with` block."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from lrhnb.models.hooks import replacing_forward


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`nn.functional.linear`, through oneDNN where that applies and no weight is trained.

    PyTorch sends float32 products to MKL, which reaches about half of oneDNN's speed on AMD.
    """
    ordinary = inputs.is_cpu and inputs.dtype == weight.dtype == torch.float32
    if ordinary and torch.backends.mkldnn.is_available():
        if not torch.is_grad_enabled():
            inputs = inputs.contiguous()
            return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
        if not weight.requires_grad and (bias is None or not bias.requires_grad):
            return _FrozenLinear.apply(inputs, weight, bias)
    return nn.functional.linear(inputs, weight, bias)


class _FrozenLinear(torch.autograd.Function):
    """`linear` in both directions, for gradients in the inputs alone."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(weight)
        return linear(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        return linear(upstream, context.saved_tensors[0].T), None, None


@contextmanager
def fast_inference(model: nn.Module) -> Iterator[None]:
    """Turn gradients off, and run the model's linear layers and GELUs on their fastest kernels.

    Results change only by rounding. Modules that accelerate manages are left alone.
    """
    # Imported here, since they take a second and the chapters that read only a head need neither.
    from transformers.activations import NewGELUActivation
    from transformers.pytorch_utils import Conv1D

    with torch.no_grad(), ExitStack() as swaps:
        for module in model.modules():
            if "forward" in vars(module):
                continue
            if type(module) is NewGELUActivation:
                # Written out as eight passes over memory, it costs a third of GPT-2's time.
                forward = partial(nn.functional.gelu, approximate="tanh")
            elif type(module) in (nn.Linear, Conv1D) and _is_ordinary(module.weight):
                weight: Any = module.weight.T if type(module) is Conv1D else module.weight
                forward = partial(linear, weight=weight, bias=cast(Tensor | None, module.bias))
            else:
                continue
            swaps.enter_context(replacing_forward(module, forward))
        yield


def _is_ordinary(weight: object) -> bool:
    return type(weight) is nn.Parameter and weight.is_cpu and weight.dtype == torch.float32
