"""Derives every resolution, size and range from the training data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..anatomy.names import are_opposites, side_of
from ..anatomy.structures import Anatomy
from ..datasets.survey import Survey
from ..imaging.masks import (
    dice,
    enclosing,
    moments,
    occupancy,
    sphere_diameter,
    surface_faces,
    volume_mm3,
)
from ..imaging.modality import Modality
from ..imaging.normalise import Preparation
from ..imaging.volume import Volume
from ..network.regions import RegionPlan

# What the network can afford in the time budget: for a 50 mm organ, and for all organs.
_ORGAN_VOXELS = 200_000
_TOTAL_VOXELS = 900_000

_USUAL_MM, _GROWTH = 50, 0.55
"""An organ's share of the voxels grows with this power of its diameter."""
_THIN_STEP, _THIN_BUDGET = 0.75, 3
"""An organ may take this many times its share, rather than steps above this much of its depth."""
_FINE_PERCENTILE = 30
"""The grid suits the finer scans of a cohort, without following its one finest."""
_FINEST_STEPS = 100
_DEPTH_CASES = 9
_BIAS_DIAMETERS, _LEAST_BIAS_MM = 0.45, 10.0
"""Brightness that varies over more than this is the coil's, and over less the anatomy's."""

_MIRROR_CASES = 7
_LEAST_MIRROR_OVERLAP = 0.3
"""Thin structures overlap their mirror partners by about 0.5, and unrelated ones hardly at all."""

_OFF_CENTRE = 0.25
"""Anatomy whose middle is further from the body's, as a share of its half width, is one-sided."""


def _usual_region(surveys: Sequence[Survey], organ: str) -> RegionPlan:
    masks = [survey.masks[organ] for survey in surveys if organ in survey.masks]
    diameter = float(np.median([sphere_diameter(volume_mm3(mask)) for mask in masks]))
    extent = np.median([mask.grid.high - mask.grid.low for mask in masks], axis=0)
    native = np.percentile([survey.grid.spacing for survey in surveys], _FINE_PERCENTILE, axis=0)
    return RegionPlan(diameter, extent, native, diameter / _FINEST_STEPS)


def _depth_mm(mask: Volume) -> float:
    """Return the volume over the surface's area: half the radius of a tube."""
    padded = np.pad(mask.array, 1)
    # Voxels' faces have half as much area again as the smooth surface through them.
    return float(1.5 * padded.sum() / (surface_faces(padded) / mask.grid.spacing).sum())


def plan_regions(surveys: Sequence[Survey], anatomy: Anatomy) -> tuple[RegionPlan, ...]:
    """Give each organ the finest grid that its share of the time budget allows."""
    plans = [_usual_region(surveys, organ) for organ in anatomy.organs]
    budgets = np.array(
        [_ORGAN_VOXELS * (plan.diameter_mm / _USUAL_MM) ** _GROWTH for plan in plans]
    )
    budgets *= min(1.0, _TOTAL_VOXELS / budgets.sum())

    def affordable(organ: str, plan: RegionPlan, budget: float) -> RegionPlan:
        masks = [survey.masks[organ] for survey in surveys if organ in survey.masks]
        coarsest = _THIN_STEP * np.median([_depth_mm(mask) for mask in masks[:_DEPTH_CASES]])
        while plan.shape.prod() > budget * (_THIN_BUDGET if plan.step_mm > coarsest else 1):
            plan = replace(plan, step_mm=plan.step_mm * 1.02)
        return plan

    return tuple(map(affordable, anatomy.organs, plans, budgets))


def plan_preparation(
    surveys: Sequence[Survey], regions: Sequence[RegionPlan], modality: str
) -> Preparation:
    organs = sorted({name for survey in surveys for name in survey.organ_values})
    deciles = np.array(
        [
            np.percentile(
                np.concatenate([s.organ_values[name] for s in surveys if name in s.organ_values]),
                [10, 50, 90],
            )
            for name in organs
        ]
    )
    low, high = np.median([np.percentile(s.values, [0.5, 99.99]) for s in surveys], axis=0)
    return Preparation(
        Modality(modality),
        finest_spacing=np.min([region.finest_spacing for region in regions], axis=0),
        bias_scale_mm=max(
            _LEAST_BIAS_MM, _BIAS_DIAMETERS * max(region.diameter_mm for region in regions)
        ),
        tissue_level=float(np.median(deciles[:, 1])),
        tissue_spread=float(max(np.median(deciles[:, 2] - deciles[:, 0]) / 2, (high - low) / 100)),
        value_range=np.array([low, high], float),
    )


def _mirror_overlap(mask: Volume, other: Volume, midline: float) -> float:
    flipped = other.mirrored()
    origin = flipped.grid.origin + np.array([0, 0, 2 * midline])
    flipped = Volume(flipped.array, replace(flipped.grid, origin=origin))
    low = np.minimum(mask.grid.low, flipped.grid.low)
    high = np.maximum(mask.grid.high, flipped.grid.high)
    grid = mask.grid.covering(low, high, (high - low) / 32)
    return dice(occupancy(mask, grid).array > 0.3, occupancy(flipped, grid).array > 0.3)


def _may_mirror(name: str, other: str) -> bool:
    """Tell whether names allow two structures, or one and itself, to be mirror partners."""
    return are_opposites(name, other) or not (side_of(name) or side_of(other))


def _off_centre(survey: Survey, middle: float) -> float:
    whole = enclosing([mask.grid for mask in survey.masks.values()])
    return float(2 * (middle - survey.midline) / (whole.high - whole.low)[2])


def mirror_partners(surveys: Sequence[Survey], anatomy: Anatomy) -> dict[str, str]:
    """Return the structure that each one becomes in a mirror, or nothing if any has none.

    A symmetric anatomy doubles its training data, and lets inference average over a flip. It must
    be symmetric about the body's midline: one parotid is symmetric about its own.
    """
    full = [survey for survey in surveys if len(survey.masks) == len(anatomy.names)]
    middles = [float(np.mean([moments(s.masks[o])[0][2] for o in anatomy.organs])) for s in full]
    if not full or abs(np.median(list(map(_off_centre, full, middles)))) > _OFF_CENTRE:
        return {}
    # The organs' own middle pairs them, as it follows a tilted head or a curved spine.
    cases = list(zip(full, middles, strict=True))[:_MIRROR_CASES]
    partners = {}
    for name in anatomy.names:
        peers = [s.name for s in anatomy.structures if s.parent == anatomy[name].parent]
        overlaps = {
            peer: float(
                np.median([_mirror_overlap(s.masks[name], s.masks[peer], x) for s, x in cases])
            )
            for peer in peers
            if _may_mirror(name, peer)
        }
        if max(overlaps.values(), default=0) < _LEAST_MIRROR_OVERLAP:
            return {}
        partners[name] = max(overlaps, key=overlaps.__getitem__)
    mutual = all(partners[partners[name]] == name for name in partners)
    parts_stay = all(partners[s.parent] == s.parent for s in anatomy.structures if s.parent)
    return partners if mutual and parts_stay else {}
