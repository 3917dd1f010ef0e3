"""Runs the network without PyTorch."""

from functools import partial

import numpy as np

from ..arrays import Float32
from ..native import load_kernel
from ..parallel import in_ranges
from .layers import Network, enlargements

_kernel = load_kernel(__package__, "_convolve")


def bordered(shape: list[int], channels: int) -> Float32:
    """Return an array with a border of zeros, aligned so that no vector spans cache lines."""
    full = (*(length + 2 for length in shape), channels)
    size = int(np.prod(full))
    memory = np.empty(size + 16, np.float32)
    array = memory[-memory.ctypes.data % 64 // 4 :][:size].reshape(full)
    for axis in range(3):
        np.moveaxis(array, axis, 0)[:: full[axis] - 1] = 0
    return array


def run_network(network: Network, channels: Float32, organ: int) -> Float32:
    """Return the logits for one input; both have shape (z, y, x, channels)."""
    values = bordered(list(channels.shape[:3]), channels.shape[3])
    values[1:-1, 1:-1, 1:-1] = channels
    skipped = {layer.skip for layer in network.layers}
    kept: dict[int, Float32] = {}
    # Fresh memory costs a page fault for every 4 kB, so spent arrays are used again.
    spare: dict[tuple[int, ...], Float32] = {}
    factors = enlargements(network.layers)
    for index, layer in enumerate(network.layers):
        shape = [-(-(n - 2) // step) for n, step in zip(values.shape, layer.stride, strict=False)]
        target = spare.pop((*(length + 2 for length in shape), layer.channels), None)
        target = bordered(shape, layer.channels) if target is None else target
        linear = layer.skip is not None or index == len(network.layers) - 1
        convolve = partial(
            _kernel.convolve,
            values,
            network.blocked_weights[index],
            network.scales[index][organ],
            network.biases[index][organ],
            -np.inf if linear else 0.0,
            layer.stride,
            target,
        )
        in_ranges(convolve, int(np.prod(shape)))
        if index - 1 not in kept:
            spare[values.shape] = values
        values = target
        if layer.skip is not None:
            values = kept.pop(layer.skip)
            _kernel.add_enlarged(target, factors[index], values)
        if index in skipped:
            kept[index] = values
    return values[1:-1, 1:-1, 1:-1]
