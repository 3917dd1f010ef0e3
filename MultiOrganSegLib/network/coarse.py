"""The coarse network, which labels every organ at once over the whole field of view."""

from dataclasses import dataclass

import numpy as np

from .._util.arrays import Array, Float32, Float64, require_shape, require_within
from ..errors import require
from ..imaging.masks import bounding_box
from ..imaging.resample import regrid
from ..imaging.volume import Volume
from .layers import Network
from .regions import network_input
from .runtime.inference import Runner

_TILE_VOXELS = 1_000_000
"""A larger field is run in slabs, to bound the memory."""
_OVERLAP_VOXELS = 16
"""What a slab sees beyond the part of it that is kept."""
_BORDER_VOXELS = 3
_LOGIT_LIMIT = 12.0


@dataclass(frozen=True, eq=False)
class CoarseNetwork:
    """Output 0 is the background's logit, and each organ's follows."""

    USEFUL_DICE = 0.3
    """An organ that it finds less well than this in the training scans gets no proposal from it."""
    GOOD_DICE = 0.8
    """With less than this on an organ, it is a worse guide than Lay's shape."""

    spacing: Float64
    network: Network
    usual_dice: Float64
    """For each organ, on the training scans: how far its word counts."""

    def __post_init__(self) -> None:
        require_shape("the coarse spacing", self.spacing, 3)
        require_within("the coarse spacing", self.spacing, 0.05, 200)
        require_within("usual_dice", self.usual_dice, 0, 1)
        require(not self.network.sliced, "the coarse network is not 3D")


def coarse_input(image: Array, in_view: Array) -> Float32:
    """It has an organ network's channels, so that either can start from the other's weights."""
    return network_input(image, np.array(0.5), 0, in_view, standardise=False)


def _logits(network: Network, image: Array, outputs: int) -> Float32:
    depth, runner = max(_TILE_VOXELS // image[0].size, 4 * _OVERLAP_VOXELS), Runner()
    # Slabs start where the network's halvings would fall in the whole image.
    kept = len(image) if len(image) <= depth else (depth // _OVERLAP_VOXELS - 2) * _OVERLAP_VOXELS
    slabs = []
    for start in range(0, len(image), kept):
        before = min(start, _OVERLAP_VOXELS)
        slab = image[start - before : start + kept + _OVERLAP_VOXELS]
        channels = coarse_input(slab, np.ones(slab.shape, bool))
        slabs.append(runner.logits(network, channels, 0, outputs)[before : before + kept])
    return np.concatenate(slabs)


def coarse_odds(coarse: CoarseNetwork, image: Volume, organs: int) -> list[Volume]:
    """Return each organ's log odds against its strongest rival, around the voxels that it wins.

    An organ that wins none has an empty volume.
    """
    field = regrid(image, image.grid.respaced(coarse.spacing))
    logits = _logits(coarse.network, field.array, 1 + organs)
    winners, odds = logits.argmax(axis=-1), []
    for output in range(1, 1 + organs):
        won = field.grid.cropped(bounding_box(winners == output))
        if 0 in won.shape:
            odds.append(Volume(np.zeros(won.shape, np.float32), won))
            continue
        around = won.padded(_BORDER_VOXELS)
        box = field.grid.box_within(around.low, around.high)
        near = logits[box]
        lead = near[..., output] - np.delete(near, output, axis=-1).max(axis=-1)
        odds.append(Volume(lead.clip(-_LOGIT_LIMIT, _LOGIT_LIMIT), field.grid.cropped(box)))
    return odds
