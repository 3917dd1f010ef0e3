"""Runs the network without PyTorch."""

from collections import defaultdict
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


class Runner:
    """Runs networks, using its arrays again: fresh ones cost a page fault for every 4 kB."""

    def __init__(self) -> None:
        self._spare: dict[tuple[int, ...], list[Float32]] = defaultdict(list)

    def _take(self, shape: list[int], channels: int) -> Float32:
        spare = self._spare[(*(length + 2 for length in shape), channels)]
        return spare.pop() if spare else bordered(shape, channels)

    def _give(self, array: Float32) -> None:
        self._spare[array.shape].append(array)

    def logits(self, network: Network, channels: Float32, organ: int, outputs: int) -> Float32:
        """Take (z, y, x, channels), and return the first outputs in the same layout."""
        values = self._take(list(channels.shape[:3]), channels.shape[3])
        values[1:-1, 1:-1, 1:-1] = channels
        skipped = {layer.skip for layer in network.layers}
        kept: dict[int, Float32] = {}
        factors = enlargements(network.layers)
        for index, layer in enumerate(network.layers):
            strided = zip(values.shape, layer.stride, strict=False)
            shape = [-(-(length - 2) // step) for length, step in strided]
            target = self._take(shape, layer.channels)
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
                self._give(values)
            values = target
            if layer.skip is not None:
                values = kept.pop(layer.skip)
                _kernel.add_enlarged(target, factors[index], values)
                self._give(target)
            if index in skipped:
                kept[index] = values
        self._give(values)
        return values[1:-1, 1:-1, 1:-1, :outputs].copy()
