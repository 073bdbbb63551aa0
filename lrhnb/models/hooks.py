"""Temporary changes to a module, each undone on any exit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

#: Receives a hidden state (batch, positions, width). Returns its replacement, or None to keep it.
Visitor = Callable[[Tensor], Tensor | None]


class _Stop(Exception):
    """Unwinds a forward pass whose remainder nobody needs."""


@contextmanager
def visiting(module: nn.Module, visit: Visitor, *, stop: bool = False) -> Iterator[None]:
    """Show `visit` the hidden state that enters `module`, and let it replace that state.

    With `stop`, the forward pass ends there, and so does the body of the `with` statement.
    Hooks on one module run innermost first, so open a reader before the edit that it should see.
    """
    signal = _Stop()

    def hook(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        replacement = visit(args[0] if args else kwargs["hidden_states"])
        if stop:
            raise signal
        if replacement is None:
            return None
        if args:
            return (replacement, *args[1:]), kwargs
        return args, {**kwargs, "hidden_states": replacement}

    handle = module.register_forward_pre_hook(hook, prepend=True, with_kwargs=True)
    try:
        yield
    except _Stop as raised:
        if raised is not signal:
            raise
        # The traceback and the hook refer to each other, which would keep every activation alive.
        signal.__traceback__ = None
    finally:
        handle.remove()


@contextmanager
def replacing_forward(module: nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    """Make `module` call `forward` in place of its own."""
    # accelerate keeps its device logic in an instance attribute, which must come back.
    own = vars(module).get("forward")
    vars(module)["forward"] = forward
    try:
        yield
    finally:
        if own is None:
            del vars(module)["forward"]
        else:
            vars(module)["forward"] = own
