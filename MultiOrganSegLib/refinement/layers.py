"""The network as data, read by both PyTorch and the Cython kernel."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Float16, Float32, Float64, require_shape, require_within
from ..errors import require
from .winograd import FROM_KERNEL

INPUT_CHANNELS = 4
"""The image, the organ's rough shape, its known mask, and the field of view."""
CHANNEL_BLOCK = 16
MAX_LAYERS = 64
MAX_CHANNELS = 256
MAX_NETWORKS = 8

_SAME = (1, 1, 1)
_WINOGRAD_FROM = 96


@dataclass(frozen=True)
class Layer:
    """A convolution of the previous layer's output, with a scale and bias for each organ.

    If skip names an earlier layer, the result is enlarged to that one's size and added to it.
    Otherwise every layer but the last ends in a ReLU.
    """

    channels: int
    kernel: tuple[int, ...]
    stride: tuple[int, ...] = _SAME
    skip: int | None = None

    def __post_init__(self) -> None:
        whole_blocks = self.channels in range(CHANNEL_BLOCK, MAX_CHANNELS + 1, CHANNEL_BLOCK)
        require(whole_blocks, f"a layer cannot have {self.channels} channels")
        require(len(self.kernel) == 3 and {*self.kernel} <= {1, 3}, "a kernel must be 1 or 3 wide")
        require(len(self.stride) == 3 and {*self.stride} <= {1, 2}, "a stride must be 1 or 2")


def enlargements(layers: tuple[Layer, ...]) -> list[tuple[int, ...]]:
    """Return the factor by which each layer's result is enlarged, checking that sizes agree."""
    scales, factors = [np.ones(3, int)], []
    for index, layer in enumerate(layers):
        scale = wanted = scales[-1] * layer.stride
        if layer.skip is not None:
            joins = 0 <= layer.skip < index and layers[layer.skip].channels == layer.channels
            require(joins, f"layer {index} cannot be added to layer {layer.skip}")
            # The sum is made in place, so an output can be joined only once.
            require(layer.skip not in [other.skip for other in layers[:index]], "a skip repeats")
            wanted = scales[layer.skip + 1]
        factors.append(tuple((scale // wanted).tolist()))
        require({*factors[-1]} <= {1, 2}, f"layer {index} does not fit the layer it joins")
        scales.append(wanted)
    require(np.all(scales[-1] == 1), "the network's output is not the size of its input")
    return factors


def design_layers(spacing: Float64, shape: Float64, outputs: int) -> tuple[Layer, ...]:
    """Lay out a U-Net for regions of this spacing and shape.

    An axis with thick slices is neither convolved nor halved until the others catch up.
    """
    widths = (16, 32, 48, 80, 96)[: 4 if shape.prod() < 50_000 else 5]
    layers: list[Layer] = []
    levels: list[int] = []
    stride: tuple[int, ...] = _SAME
    for width in widths:
        kernel = tuple(np.where(spacing < 2.5 * spacing.min(), 3, 1).tolist())
        first = tuple(np.where(np.array(stride) > 1, 3, layers[-1].kernel if layers else kernel))
        layers += [Layer(width, tuple(map(int, first)), stride), Layer(width, kernel)]
        levels.append(len(layers) - 1)
        stride = tuple(np.where(spacing < 1.62 * spacing.min(), 2, 1).tolist())
        spacing = spacing * stride
    for skip in reversed(levels[:-1]):
        width, kernel = layers[skip].channels, layers[skip].kernel
        layers += [Layer(width, _SAME, skip=skip), Layer(width, kernel)]
    return (*layers, Layer(-(-outputs // CHANNEL_BLOCK) * CHANNEL_BLOCK, _SAME))


@dataclass(frozen=True, eq=False)
class Network:
    """Trained layers. Output 0 is the organ's logit; its parts' logits follow."""

    layers: tuple[Layer, ...]
    weights: tuple[Float16, ...]
    """For each layer: (channels, z, y, x, input channels)."""
    scales: tuple[Float32, ...]
    biases: tuple[Float32, ...]
    """For each layer: (organs, channels)."""

    def __post_init__(self) -> None:
        counts = {len(self.layers), len(self.weights), len(self.scales), len(self.biases)}
        require(len(counts) == 1 and 0 < len(self.layers) <= MAX_LAYERS, "wrong number of layers")
        enlargements(self.layers)
        inputs = INPUT_CHANNELS
        for index, layer in enumerate(self.layers):
            require_shape("weights", self.weights[index], layer.channels, *layer.kernel, inputs)
            for name, table in (("scales", self.scales), ("biases", self.biases)):
                require_shape(name, table[index], *self.scales[0].shape[:1], layer.channels)
                require_within(name, table[index], -1e6, 1e6)
            inputs = layer.channels

    def uses_winograd(self, index: int) -> bool:
        """Tell whether a layer does enough with each input to repay transforming it."""
        layer = self.layers[index]
        plain = index > 0 and layer.kernel[2] == 3 and layer.stride == _SAME
        return plain and layer.channels * layer.kernel[0] * layer.kernel[1] >= _WINOGRAD_FROM

    def _arranged(self, index: int) -> Float32:
        weights = self.weights[index]
        channels, depth, height, width, inputs = weights.shape
        blocks = weights.reshape(channels // CHANNEL_BLOCK, CHANNEL_BLOCK, depth, height, -1)
        plain = np.ascontiguousarray(np.moveaxis(blocks, 1, -1), np.float32)
        if not self.uses_winograd(index):
            return plain
        products = FROM_KERNEL @ plain.reshape(len(plain), depth, height, width, -1)
        products = products.reshape(*products.shape[:-1], inputs, CHANNEL_BLOCK)
        return np.ascontiguousarray(np.moveaxis(products, 3, 1))

    @cached_property
    def kernel_weights(self) -> list[Float32]:
        """Each layer's weights, in the order in which its Cython kernel reads them."""
        return [self._arranged(index) for index in range(len(self.layers))]
