"""Numba routines for small networks, on NumPy views of torch's weights. Their gradients are derived by hand.

Kernels use plain loops rather than array expressions and slice assignments, which take seconds to compile.
"""

import importlib.util

import torch


def why_no_kernels(device: torch.device) -> str | None:
    if device.type != "cpu":
        return f"the device is {device}"
    return "Numba is not installed" if importlib.util.find_spec("numba") is None else None
