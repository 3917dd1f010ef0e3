"""Shows the marks to a network that learned to follow them, and takes how its answer moves."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ..._util.arrays import Float32
from ...imaging.masks import occupancy
from ...imaging.resample import regrid
from ...imaging.volume import Grid, Volume
from ...model.model import Model
from ...network.known import click_disc, known_channel
from ...network.regions import network_input
from ...network.runtime.inference import Runner
from ..prepare import Prepared
from ..refine import Prediction, network_task
from .marks import INSIDE, OUTSIDE, Mark, constraints

_MOST_VOXELS = 70_000
"""Two passes over more would take a correction past a tenth of a second, and gain it little."""


def worth_asking(model: Model, prediction: Prediction, grid: Grid) -> bool:
    follows = bool(prediction.views) and model.networks[0].follows_marks
    return follows and prod(grid.shape) <= _MOST_VOXELS


def _channel(model: Model, organ: str, marks: Sequence[Mark], region: Grid, grid: Grid) -> Float32:
    said = constraints(marks, model.anatomy, organ, region)
    if len(said) > 1:
        # Within the organ, a voxel that only one part may have is that part's.
        sole = (said[1:] != OUTSIDE).sum(axis=0) == 1
        said[1:][sole & (said[0] == INSIDE) & (said[1:] == 0)] = INSIDE

    shares = [
        occupancy(Volume(one, region), grid).array
        for one in (*(said == INSIDE), said[0] == OUTSIDE)
    ]
    channel = known_channel(np.array(shares[:-1]), shares[-1])
    for mark in marks:
        voxel = (mark.inside if mark.inside.array.size else mark.outside).grid
        if mark.is_click and region.contains(voxel.origin) and grid.contains(voxel.origin):
            at = said[:, *region.box_of(voxel)]
            value = known_channel((at == INSIDE).astype(np.float32), at[0] == OUTSIDE)
            index = np.rint(grid.index_of(voxel.origin)).astype(int)
            channel[click_disc(index, grid, model.region(organ).unit_mm)] = value.item()
    return channel


def network_change(
    model: Model,
    prepared: Prepared,
    prediction: Prediction,
    marks: Sequence[Mark],
    region: Grid,
    grid: Grid,
) -> Float32:
    """Return how the last mark moves the logits, on a grid that covers a region of the scan."""
    organ, inside = prediction.proposal.organ, prediction.logits.inside
    task = network_task(model, organ)
    image, in_view = regrid(prepared.image, grid).array, np.zeros(grid.shape, bool)
    in_view[grid.box_within(prepared.grid.low, prepared.grid.high)] = True
    guide = occupancy(inside, grid, task.plan.guide_blur * task.plan.diameter_mm).array
    runner, answers = Runner(), []
    before = marks[: -2 if len(marks) > 1 and marks[-2].implied else -1]
    for these in (before, marks):
        known = _channel(model, organ, these, region, grid)
        channels = network_input(image, guide, known, in_view, task.standardise)
        answers.append(runner.logits(model.networks[0], channels, model.index(organ), task.outputs))
    return np.moveaxis(answers[1] - answers[0], -1, 0)
