"""Keeps the coarse network's pieces that lie where its other organs say they should.

It sees a part of the body at a time, so where the scan goes beyond those of training, it may take
a thigh for the liver. Such a piece has no neighbours in their usual places.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._util.arrays import Array, Bool, Float64, sigmoid
from ..imaging.masks import numbered_pieces
from ..imaging.volume import Volume
from ..model.model import Model
from ..shapes.locating import usual_centres

LEAST_ORGANS = 3
"""Fewer cannot outvote a wrong one."""
_SLACK = 0.8
"""An organ's centre may stray by half its extent, and this many usual diameters of all organs."""


class _Pieces(NamedTuple):
    numbers: Array
    """For each voxel: its piece, counted from 1."""
    centres: Float64
    weights: Float64
    """From 0 to 1: how sure the network is of each, and how near its size is to the usual."""


class Constellation(NamedTuple):
    kept: list[Bool]
    """Each organ's voxels."""
    support: float
    """About the number of organs that are found where the others say they should be."""


def _pieces(odds: Volume, usual_mm3: float) -> _Pieces:
    inside = odds.array > 0
    if not inside.any():
        return _Pieces(inside.astype(int), np.empty((0, 3)), np.empty(0))
    numbers = numbered_pieces(inside)
    own, columns = numbers[inside] - 1, (*np.nonzero(inside), sigmoid(odds.array[inside]))
    sizes = np.bincount(own)
    *indices, certainty = (np.bincount(own, column) / sizes for column in columns)
    ratios = sizes * odds.grid.voxel_mm3 / usual_mm3
    centres = odds.grid.point_at(np.column_stack(indices))
    return _Pieces(numbers, centres, certainty * np.minimum(ratios, 1 / ratios))


def in_constellation(model: Model, odds: Sequence[Volume], trust: Float64) -> Constellation:
    """Take each organ's log odds, and how far they count."""
    regions = model.plan.regions
    found = [_pieces(o, np.pi / 6 * r.diameter_mm**3) for o, r in zip(odds, regions, strict=True)]
    if sum(len(one.weights) > 0 for one in found) < LEAST_ORGANS:
        return Constellation([one.numbers > 0 for one in found], 0.0)
    slack = _SLACK * np.median([region.diameter_mm for region in regions])
    reaches = [region.extent_mm / 2 + slack for region in regions]
    # Each piece votes for where the body lies.
    usual = usual_centres(model.shapes, model.landmarks.context.layout)
    votes = [one.centres - centre for one, centre in zip(found, usual, strict=True)]
    places = np.vstack(votes)
    support = np.zeros(len(places))
    for one, own, reach, share in zip(found, votes, reaches, trust, strict=True):
        squares = (((places[:, None] - own) / (reach / 2)) ** 2).sum(axis=2)
        support += share * (one.weights * np.exp(-0.5 * squares)).max(axis=1, initial=0)
    body = places[support.argmax()]
    kept = [
        np.append(False, (np.abs(own - body) < reach).all(axis=1))[one.numbers]
        for one, own, reach in zip(found, votes, reaches, strict=True)
    ]
    return Constellation(kept, float(support.max()))
