"""Refines one organ's rough shape into probabilities, in a region that follows the organ."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Float32
from ..imaging.masks import (
    SMALLEST_PIECE,
    dice,
    main_pieces,
    occupancy,
    sphere_diameter,
    tight,
    volume_mm3,
)
from ..imaging.resample import regrid
from ..imaging.volume import Grid, Volume
from .inference import Runner
from .layers import Network
from .regions import GUIDE_BLUR, RegionPlan, network_input, region_grid

_MAX_PASSES = 4
_COARSE_ZOOM, _COARSE_WEIGHT = 1.35, 0.35
_SETTLED_DICE = 0.7
_MAX_VOXELS = 1_500_000


@dataclass(frozen=True, eq=False)
class Task:
    """The networks, as set up for one organ."""

    networks: tuple[Network, ...]
    plan: RegionPlan
    organ: int
    mirror_organ: int | None
    """The organ that this one looks like in a mirror, if the anatomy is symmetric."""
    outputs: int
    standardise: bool

    def views(self, coarse: bool) -> list[tuple[Network, int, int]]:
        """Return the network, organ and direction along x of each view.

        Networks share out the plain and the mirrored view, so a second one costs no more time.
        On the coarse grid they change places.
        """
        mirrored = [] if self.mirror_organ is None else [(self.mirror_organ, -1)]
        sides = [(self.organ, 1), *mirrored]
        return [
            (self.networks[(view + coarse) % len(self.networks)], *sides[view % len(sides)])
            for view in range(max(len(sides), len(self.networks)))
        ]


@dataclass(frozen=True, eq=False)
class Refined:
    """Logits of shape (views, outputs, z, y, x)."""

    logits: Float32
    grid: Grid

    def mean(self, output: int) -> Volume:
        return Volume(self.logits[:, output].mean(axis=0), self.grid)


def _logits(
    task: Task, image: Volume, shape: Volume, known: Volume | None, size: float, coarse: bool
) -> Refined:
    ratio, zoom = task.plan.size_ratio(size), _COARSE_ZOOM if coarse else 1.0
    margin, spacing = task.plan.margin_mm(ratio), task.plan.spacing(ratio * zoom)
    # Little is gained by looking far beyond the scan.
    low = np.maximum(shape.grid.low - margin, image.grid.low - 3 * spacing)
    high = np.minimum(shape.grid.high + margin, image.grid.high + 3 * spacing)
    # A shape far larger than any in training gets a coarser grid, not unbounded work.
    spacing = spacing * max(1.0, np.cbrt(((high - low) / spacing).prod() / _MAX_VOXELS))
    grid = region_grid(image.grid, low, high, spacing, spacing > task.plan.native_spacing)
    in_view = np.zeros(grid.shape, bool)
    in_view[grid.box_within(image.grid.low, image.grid.high)] = True
    channels = network_input(
        regrid(image, grid).array,
        occupancy(shape, grid, GUIDE_BLUR * size).array,
        None if known is None else occupancy(known, grid).array,
        in_view,
        task.standardise,
    )

    runner = Runner()

    def look(network: Network, organ: int, direction: int) -> Float32:
        logits = runner.logits(network, channels[:, :, ::direction], organ, task.outputs)
        return np.moveaxis(logits[:, :, ::direction], -1, 0)

    logits = np.ascontiguousarray(np.stack([look(*view) for view in task.views(coarse)]))
    seen = grid.box_within(image.grid.low, image.grid.high)
    return Refined(logits[:, :, seen[0], seen[1], seen[2]], grid.cropped(seen))


def _reaches_edge(found: Grid, region: Grid, scan: Grid) -> bool:
    """Tell whether the organ runs into a side of the region that is not the scan's."""
    near = 1.5 * region.spacing
    below = (found.low < region.low + near) & (region.low > scan.low + near)
    above = (found.high > region.high - near) & (region.high < scan.high - near)
    return bool((below | above).any())


def refine(task: Task, image: Volume, shape: Volume, known: Volume | None) -> Refined:
    """Run the network around a shape, and again around its answer if the region misfits it."""
    size = sphere_diameter(volume_mm3(shape))
    if known is None:
        # A shape cut by the field of view is still an organ of about the usual size.
        size = max(size, 0.6 * task.plan.diameter_mm)
    for _ in range(_MAX_PASSES):
        refined = _logits(task, image, shape, known, size, coarse=False)
        inside = main_pieces(refined.mean(0).array > 0, SMALLEST_PIECE)
        if known is not None or not inside.any():
            return refined
        found = tight(Volume(inside, refined.grid))
        overlap = dice(inside, occupancy(shape, refined.grid).array > 0.5)
        cut = _reaches_edge(found.grid, refined.grid, image.grid)
        grown = volume_mm3(found) > volume_mm3(shape)
        if not cut and (overlap > _SETTLED_DICE or not grown):
            break
        shape, size = found, max(size, sphere_diameter(volume_mm3(found)))
    ratio = task.plan.size_ratio(size)
    if np.array_equal(task.plan.spacing(ratio), task.plan.spacing(ratio * _COARSE_ZOOM)):
        return refined
    # A second look on a coarser grid sees further, and errs differently.
    coarse = _logits(task, image, shape, None, size, coarse=True)
    for index in np.ndindex(refined.logits.shape[:2]):
        second = regrid(Volume(coarse.logits[index], coarse.grid), refined.grid).array
        refined.logits[index] += _COARSE_WEIGHT * (second - refined.logits[index])
    return refined
