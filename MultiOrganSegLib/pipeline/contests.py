"""Lets the coarse network settle the voxels that two organs' answers both claim.

Each organ is refined apart, so one may spread over its neighbour, and be the surer of the two.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .._util.threads import thread_map
from ..imaging.masks import occupancy
from ..model.model import Model
from ..results.logits import Logits
from .refine import Prediction

_YIELDED_LOGITS = 8.0
"""What an organ gives up where the coarse network is sure of its rival."""


def _yielding(prediction: Prediction, rivals: list[Prediction]) -> Prediction:
    grid, array = prediction.logits.grid, prediction.logits.array.copy()
    for rival in rivals:
        claim = rival.logits.inside
        box = grid.box_within(claim.grid.low, claim.grid.high)
        if rival is not prediction and (array[0][box] > 0).any():
            ours, theirs, claimed = (
                occupancy(one, grid.cropped(box)).array
                for one in (
                    prediction.proposal.coarse_outline,
                    rival.proposal.coarse_outline,
                    claim,
                )
            )
            lead = np.maximum(theirs - ours, 0) * np.maximum(2 * claimed - 1, 0)
            array[0][box] -= _YIELDED_LOGITS * lead
    return replace(prediction, logits=Logits(array, grid))


def settled(model: Model, present: Mapping[str, Prediction]) -> dict[str, Prediction]:
    """Return the answers, each lowered where both networks say that another organ lies."""
    seen = {organ: one for organ, one in present.items() if one.proposal.second is not None}
    if not (model.coarse and len(seen) > 1):
        return dict(present)
    # On its grid, a small organ's outline is too rough to take voxels from a neighbour.
    trusted = model.coarse.usual_dice >= model.coarse.GOOD_DICE
    rivals = [one for organ, one in seen.items() if trusted[model.index(organ)]]
    lowered = thread_map(lambda one: _yielding(one, rivals), seen.values())
    return {**present, **dict(zip(seen, lowered, strict=True))}
