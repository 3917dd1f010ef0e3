"""The network as data, read by both PyTorch and the Cython kernel."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._util.arrays import Float16, Float32, Float64, require_shape, require_within
from ..errors import require

INPUT_CHANNELS = ("image", "guide", "known", "in_view")
"""The image, the organ's rough shape, its known mask, and the field of view."""
SLICE_CHANNELS = ("height", "depth", "known", "in_view", *["pixel"] * 4)
"""Place along z and y, the known mask, the field of view, and the image's 2 x 2 pixels."""
CHANNEL_BLOCK = 16
MAX_LAYERS = 64
MAX_CHANNELS = 256
MAX_NETWORKS = 8
_FOUR_LEVELS_SEE = 64
"""Voxels across. A fifth level doubles a U-Net's weights, so only a wider region gets one."""

INPUT = -1
"""The index by which a layer reads the network's input."""
POINT = (1, 1, 1)
"""A kernel of one voxel, or a stride of one."""
POOLING = (1, 2, 2)


@dataclass(frozen=True)
class Layer:
    """A convolution with a scale and bias for each organ, then the steps below, in order."""

    channels: int
    kernel: tuple[int, ...]
    stride: tuple[int, ...] = POINT
    source: int | None = None
    """The layer whose output is convolved, if not the previous one."""
    skip: int | None = None
    """An earlier layer: the result is enlarged to that one's size and added to it."""
    rectified: bool = True
    pooled: bool = False
    """Each slice is halved, by the maximum of 3 x 3 voxels."""

    def __post_init__(self) -> None:
        whole_blocks = self.channels in range(CHANNEL_BLOCK, MAX_CHANNELS + 1, CHANNEL_BLOCK)
        require(whole_blocks, f"a layer cannot have {self.channels} channels")
        require(len(self.kernel) == 3 and {*self.kernel} <= {1, 3}, "a kernel must be 1 or 3 wide")
        require(len(self.stride) == 3 and {*self.stride} <= {1, 2}, "a stride must be 1 or 2")
        require(not self.pooled or (self.rectified and self.skip is None), "a layer cannot pool")


def sources(layers: tuple[Layer, ...]) -> list[int]:
    """Return the index of what each layer reads."""
    read = [index - 1 if one.source is None else one.source for index, one in enumerate(layers)]
    require(all(INPUT <= at < index for index, at in enumerate(read)), "a layer reads ahead")
    return read


def input_channels(sliced: bool) -> tuple[str, ...]:
    return SLICE_CHANNELS if sliced else INPUT_CHANNELS


def input_widths(layers: tuple[Layer, ...], sliced: bool) -> list[int]:
    """Return the number of channels that each layer reads."""
    first = len(input_channels(sliced))
    return [first if source == INPUT else layers[source].channels for source in sources(layers)]


def enlargements(layers: tuple[Layer, ...]) -> list[tuple[int, ...]]:
    """Return the factor by which each layer's result is enlarged, checking that sizes agree."""
    scales, factors, read = [np.ones(3)], [], sources(layers)
    for index, layer in enumerate(layers):
        scale = wanted = scales[read[index] + 1] * layer.stride * (POOLING if layer.pooled else 1)
        if layer.skip is not None:
            joins = 0 <= layer.skip < index and layers[layer.skip].channels == layer.channels
            require(joins, f"layer {index} cannot be added to layer {layer.skip}")
            # The sum is made in place, so nothing can use that output afterwards.
            later = [*read[index + 1 :], *(other.skip for other in layers[index + 1 :])]
            require(layer.skip not in later, f"layer {layer.skip} is used after it is joined")
            wanted = scales[layer.skip + 1]
        require({*(scale / wanted)} <= {1, 2}, f"layer {index} does not fit the layer it joins")
        factors.append(tuple(map(int, scale / wanted)))
        scales.append(wanted)
    require(np.all(scales[-1] == 1), "the network's output is not the size of its input")
    return factors


def last_layer(outputs: int) -> Layer:
    return Layer(-(-outputs // CHANNEL_BLOCK) * CHANNEL_BLOCK, POINT, rectified=False)


def depth_of(layers: tuple[Layer, ...]) -> int:
    """Return the number of levels of a U-Net."""
    return 1 + sum(layer.skip is not None for layer in layers)


def design_layers(
    spacing: Float64, shape: Float64, outputs: int, depth: int | None = None
) -> tuple[Layer, ...]:
    """Lay out a U-Net for regions of this spacing and shape, or with a given number of levels.

    An axis with thick slices is neither convolved nor halved until the others catch up.
    """
    widths = (16, 32, 48, 80, 96)[: depth or (4 if shape.max() <= _FOUR_LEVELS_SEE else 5)]
    layers: list[Layer] = []
    levels: list[int] = []
    stride: tuple[int, ...] = POINT
    for width in widths:
        kernel = tuple(np.where(spacing < 2.5 * spacing.min(), 3, 1).tolist())
        first = tuple(np.where(np.array(stride) > 1, 3, layers[-1].kernel if layers else kernel))
        layers += [Layer(width, tuple(map(int, first)), stride), Layer(width, kernel)]
        levels.append(len(layers) - 1)
        stride = tuple(np.where(spacing < 1.62 * spacing.min(), 2, 1).tolist())
        spacing = spacing * stride
    for skip in reversed(levels[:-1]):
        width, kernel = layers[skip].channels, layers[skip].kernel
        layers += [Layer(width, POINT, skip=skip, rectified=False), Layer(width, kernel)]
    return (*layers, last_layer(outputs))


@dataclass(frozen=True, eq=False)
class Network:
    """Trained layers. Output 0 is the organ's logit; its parts' logits follow."""

    layers: tuple[Layer, ...]
    weights: tuple[Float16, ...]
    """For each layer: (channels, z, y, x, input channels)."""
    scales: tuple[Float32, ...]
    biases: tuple[Float32, ...]
    """For each layer: (organs, channels)."""
    sliced: bool = False
    """It looks at one slice at a time, after the others have found the organ."""
    channels: tuple[str, ...] = ()
    """What its inputs were in training; by default, what they are now."""
    follows_marks: bool = False
    """It was trained on clicks and slices in the known channel, not only on whole organs."""

    def __post_init__(self) -> None:
        names = input_channels(self.sliced)
        object.__setattr__(self, "channels", self.channels or names)
        require(self.channels == names, f"a network has other inputs than {', '.join(names)}")
        counts = {len(self.layers), len(self.weights), len(self.scales), len(self.biases)}
        require(len(counts) == 1 and 0 < len(self.layers) <= MAX_LAYERS, "wrong number of layers")
        enlargements(self.layers)
        require(self.layers[-1] == last_layer(self.layers[-1].channels), "wrong last layer")
        widths = input_widths(self.layers, self.sliced)
        for index, (layer, inputs) in enumerate(zip(self.layers, widths, strict=True)):
            require_shape("weights", self.weights[index], layer.channels, *layer.kernel, inputs)
            for name, table in (("scales", self.scales), ("biases", self.biases)):
                require_shape(name, table[index], *self.scales[0].shape[:1], layer.channels)
                require_within(name, table[index], -1e6, 1e6)
