"""Changes one organ's logits near the voxels that a user changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt

from ..._util.arrays import Array, Bool, Float32
from ...imaging.masks import enclosing, occupancy
from ...imaging.resample import regrid, smoothed
from ...imaging.volume import Box, Grid, Volume
from ...model.model import Model
from ...results.logits import Logits
from ..prepare import Prepared
from ..refine import Prediction
from .features import REACH, Surroundings
from .guidance import network_change, worth_asking
from .marks import INSIDE, OUTSIDE, Mark, constraints
from .spread import rise

_FAR_OUTSIDE = -15.0
"""The logit beyond the region that was refined: about what a network gives there."""
_MARKED = 2.0
"""A marked voxel's logit is at least this far on its side."""
_NOTICED = 0.3
"""A voxel of the organ's grid is changed if this share of it is: less is only jitter."""
_SLOPE = 12.0
"""How much a network's logit falls in one unit of length, across an edge."""
_BLEND = 20.0
"""Steepens the blur around a disagreement, so that one voxel of it counts in full."""


@dataclass(frozen=True, eq=False)
class Change:
    """Voxels of the scan that went into or out of a structure."""

    index: int
    """The structure's place in its organ's family."""
    voxels: Volume
    sign: int


def reach_of(model: Model, organ: str, changes: Sequence[Change], scan: Grid) -> Grid:
    """Return the crop of the scan within which these changes can have an effect."""
    box, reach = (
        enclosing([change.voxels.grid for change in changes]),
        REACH * model.region(organ).unit_mm,
    )
    return scan.cropped(scan.box_around(box.low - reach, box.high + reach))


def _extended(logits: Logits, wanted: Grid) -> tuple[Logits, Box]:
    """Return a copy that is large enough to cover a region, and the box that does."""
    grid = logits.grid
    before = np.maximum(np.ceil((grid.low - wanted.low) / grid.spacing - 0.5), 0).astype(int)
    after = np.maximum(np.ceil((wanted.high - grid.high) / grid.spacing - 0.5), 0).astype(int)
    larger = grid.cropped(tuple(map(slice, (-before).tolist(), (after + grid.shape).tolist())))
    array = np.pad(logits.array, [(0, 0), *zip(before, after, strict=True)], "edge")
    array[0] = _FAR_OUTSIDE
    array[0][larger.box_of(grid)] = logits.array[0]
    return Logits(array, larger), larger.box_around(wanted.low, wanted.high)


def margin(logits: Array, index: int) -> Float32:
    """Return the logit of the organ, or of one part against the others."""
    if index == 0:
        return logits[0].copy()
    rivals = np.delete(logits, [0, index], axis=0).max(axis=0, initial=_FAR_OUTSIDE)
    return np.asarray(logits[index] - rivals)


def _noticed(voxels: Volume, grid: Grid) -> Bool:
    share = occupancy(voxels, grid).array
    return (share > 0) & (share >= min(_NOTICED, 0.6 * share.max()))


def steered(
    model: Model,
    prepared: Prepared,
    prediction: Prediction,
    changes: Sequence[Change],
    marks: Sequence[Mark],
) -> Logits:
    """Return the logits with the changes spread, as far as all the marks allow."""
    organ, mark = prediction.proposal.organ, marks[-1]
    region = reach_of(model, organ, changes, prepared.scan_grid)
    logits, box = _extended(prediction.logits, region)
    near, grid = logits.array[:, *box], logits.grid.cropped(box)
    said = constraints(marks, model.anatomy, organ, region)
    image, before = regrid(prepared.image, grid).array, near.copy()

    family = model.anatomy.family(organ)
    marked = family.index(mark.structure) if mark.structure in family else 0
    clicks = [
        INSIDE if one.inside.array.size else OUTSIDE
        for one in marks[:-1]
        if one.is_click and one.structure == mark.structure
    ]

    asks_network = mark.spread and not np.all(said[0]) and worth_asking(model, prediction, grid)
    moves = (
        [network_change(model, prepared, prediction, marks, region, grid)] if asks_network else []
    )

    def share(index: int, sign: int) -> Array:
        return regrid(Volume(said[index] == sign, region), grid).array

    for change in changes:
        index, sign, changed = change.index, change.sign, _noticed(change.voxels, grid)
        if not changed.any():
            continue
        field, opposed = Volume(sign * margin(before, index), grid), share(index, -sign)
        # A structure that is marked everywhere leaves nothing to spread to.
        if mark.spread and not np.all(said[index]):
            other = 0 if index else marked
            facts = model.region(organ).unit_mm, sign == OUTSIDE, index > 0
            companion = margin(before, other) if marked else np.zeros_like(image)
            earlier = tuple(sign * way for way in clicks)
            opinions = [
                sign * (margin(before + one, index) - margin(before, index)) for one in moves
            ]
            surroundings = Surroundings(field, changed, opposed, image, *facts, companion, earlier)
            amount = rise(surroundings, opinions)
            near[index] += sign * amount * (opposed < 0.5)
        shortfall = np.maximum(_MARKED - sign * margin(near, index), 0)
        near[index] += sign * shortfall * changed * (opposed < 0.5)
    return logits


def conformed(model: Model, organ: str, logits: Logits, masks: Mapping[int, Volume]) -> Logits:
    """Return logits that agree with masks, by place in the family. Where they did, they stay."""
    grid = enclosing([logits.grid.cropped((slice(0, 0),) * 3), *(m.grid for m in masks.values())])
    logits, unit = (
        _extended(logits, grid if all(grid.shape) else logits.grid)[0],
        model.region(organ).unit_mm,
    )
    array, grid = logits.array, logits.grid
    for index, mask in sorted(masks.items()):
        filled = occupancy(mask, grid).array if mask.array.size else np.zeros(grid.shape)
        now, inside = margin(array, index), filled > 0.5
        # A voxel that the outline cuts may go either way.
        wrong = ((filled > 0.75) & (now < -1)) | ((filled < 0.25) & (now > 1))
        if index:
            wrong &= array[0] > _MARKED
        if wrong.any():
            depth = np.full(grid.shape, -np.inf)
            if inside.any():
                inward, outward = (
                    distance_transform_edt(a, grid.spacing) for a in (inside, ~inside)
                )
                depth = inward - outward
            wanted = np.clip(_SLOPE * depth / unit, _FAR_OUTSIDE, -_FAR_OUTSIDE)
            weight = np.minimum(_BLEND * smoothed(Volume(wrong, grid), unit / 3).array, 1)
            array[index] += np.maximum(weight, wrong) * (wanted - now)
    return logits
