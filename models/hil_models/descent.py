"""Quasi-Newton descent on a few tensors of very different stiffness."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_HISTORY = 12


def minimise(loss: Callable[[], Tensor], scaled: Sequence[tuple[Tensor, float]], steps: int) -> None:
    """Change the tensors in place. Each comes with a size of change that moves the loss about as much."""
    tensors = [tensor for tensor, _ in scaled]
    free = [(tensor.detach() / scale).requires_grad_() for tensor, scale in scaled]

    def put() -> None:
        for (tensor, scale), value in zip(scaled, free, strict=True):
            tensor.data = value.detach() * scale

    def closure() -> Tensor:
        put()
        value = loss()
        for each, (_, scale), gradient in zip(free, scaled, torch.autograd.grad(value, tensors), strict=True):
            each.grad = gradient * scale
        return value.detach()

    torch.optim.LBFGS(
        free,
        max_iter=steps,
        history_size=_HISTORY,
        tolerance_grad=0,
        tolerance_change=1e-12,
        line_search_fn="strong_wolfe",
    ).step(closure)
    put()
