"""Fitting a few numbers, within bounds."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor


def minimise(loss: Callable[[Tensor], Tensor], start: Tensor, *, least: Tensor | None = None) -> Tensor:
    """Find the point, from `start` and nowhere below `least`, at which `loss` is lowest."""
    from scipy import optimize  # Slow to import, and only training needs it.
    from threadpoolctl import threadpool_limits

    def value_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        with torch.enable_grad():
            numbers = torch.tensor(point, dtype=start.dtype, requires_grad=True)
            value = loss(numbers)
            return value.item(), torch.autograd.grad(value, numbers)[0].double().numpy()

    bounds = None if least is None else [(bound, None) for bound in least.tolist()]
    # SciPy's idle BLAS threads would otherwise spin against torch's.
    with threadpool_limits({"libscipy_openblas": 1}):
        options = {"maxiter": 60, "ftol": 1e-6}
        found = optimize.minimize(
            value_and_gradient, start.numpy(), jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
    return torch.tensor(found.x, dtype=start.dtype)
