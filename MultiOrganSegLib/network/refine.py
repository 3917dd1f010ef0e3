"""Refines one organ's rough shape into probabilities, in a region that follows the organ."""

from dataclasses import dataclass, replace

import numpy as np

from .._util.arrays import Array, Bool, Float32
from ..imaging.masks import (
    SMALLEST_PIECE,
    bounding_box,
    dice,
    main_pieces,
    occupancy,
    sphere_diameter,
    tight,
    volume_mm3,
)
from ..imaging.resample import regrid
from ..imaging.volume import Grid, Volume
from .regions import network_input, region_grid
from .slices import pixels_of, slice_grid, slice_input
from .views import Task, predict

_MAX_PASSES = 4
_COARSE_ZOOM, _COARSE_WEIGHT = 1.35, 0.35
"""The coarser grid sees further but less sharply, so it gets less than half the weight."""
_QUICK_ZOOM = 1.9
"""The coarsest grid on which a network still tells a right outline from a wrong one."""
_SETTLED_DICE = 0.7
"""An answer that overlaps its rough shape less than this is worth another pass."""
_MAX_VOXELS = 1_500_000
_RARITY_WEIGHT = 0.45
"""Dice is best when a small part wins at a little short of even odds."""
_LEAST_SIZE = 0.6
"""A shape cut by the field of view is still an organ at least this share of the usual size."""
_BEYOND_SCAN_VOXELS = 3
"""Little is gained by looking further."""


@dataclass(frozen=True, eq=False)
class Views:
    """Logits of shape (views, outputs, z, y, x)."""

    logits: Float32
    grid: Grid

    def mean(self, usual_part_shares: Array) -> Float32:
        """Return the views' mean, in which rare parts are favoured a little."""
        logits: Float32 = self.logits.mean(axis=0)
        logits[1:] -= _RARITY_WEIGHT * np.log(usual_part_shares)[:, None, None, None]
        return logits


def _in_view(grid: Grid, scan: Grid) -> Bool:
    seen = np.zeros(grid.shape, bool)
    seen[grid.box_within(scan.low, scan.high)] = True
    return seen


def _logits(
    task: Task, image: Volume, shape: Volume, known: bool, size: float, zoom: float = 1.0
) -> Views:
    ratio = task.plan.size_ratio(size)
    margin, spacing = task.plan.margin_mm(ratio), task.plan.spacing(ratio * zoom)
    low = np.maximum(shape.grid.low - margin, image.grid.low - _BEYOND_SCAN_VOXELS * spacing)
    high = np.minimum(shape.grid.high + margin, image.grid.high + _BEYOND_SCAN_VOXELS * spacing)
    # A shape far larger than any in training gets a coarser grid, not unbounded work.
    spacing = spacing * max(1.0, np.cbrt(((high - low) / spacing).prod() / _MAX_VOXELS))
    grid = region_grid(image.grid, low, high, spacing, spacing > task.plan.native_spacing)
    channels = network_input(
        regrid(image, grid).array,
        occupancy(shape, grid, task.plan.guide_blur * size).array,
        2 * occupancy(shape, grid).array - 1 if known else 0,
        _in_view(grid, image.grid),
        task.standardise,
    )
    views = task.views(zoom > 1, known)
    logits = predict(views, lambda direction: channels[:, :, ::direction], task.outputs)
    seen = grid.box_within(image.grid.low, image.grid.high)
    return Views(logits[:, :, seen[0], seen[1], seen[2]], grid.cropped(seen))


def _with_slices(
    task: Task, image: Volume, first: Views, organ: Volume, box: Grid, known: bool
) -> Views:
    """Return two views: the 3D networks' mean, and the slice networks' around the organ's box."""
    cells = slice_grid(first.grid, box, task.plan)
    pixels, filled = regrid(image, pixels_of(cells)).array, occupancy(organ, cells).array
    in_view = _in_view(cells, image.grid)

    def channels(direction: int) -> Float32:
        values, mask, seen = (array[:, :, ::direction] for array in (pixels, filled, in_view))
        given, standard = mask if known else None, mask if task.standardise else None
        return slice_input(values, cells, box.low, box.high, given, seen, standard, task.plan)

    logits = np.repeat(first.logits.mean(axis=0, keepdims=True), 2, axis=0)
    covered = first.grid.box_within(cells.low, cells.high)
    answers = predict(task.slice_views, channels, task.outputs).mean(axis=0)
    for output, answer in zip(logits[1], answers, strict=True):
        output[covered] = regrid(Volume(answer, cells), first.grid.cropped(covered)).array
    return Views(logits, first.grid)


def _with_coarse_grid(task: Task, image: Volume, first: Views, shape: Volume, size: float) -> Views:
    """Blend in a prediction on a coarser grid, which sees further and errs differently."""
    ratio = task.plan.size_ratio(size)
    if np.array_equal(task.plan.spacing(ratio), task.plan.spacing(ratio * _COARSE_ZOOM)):
        return first
    coarse = _logits(task, image, shape, False, size, zoom=_COARSE_ZOOM)
    for index in np.ndindex(first.logits.shape[:2]):
        second = regrid(Volume(coarse.logits[index], coarse.grid), first.grid).array
        first.logits[index] += _COARSE_WEIGHT * (second - first.logits[index])
    return first


def _reaches_edge(found: Grid, region: Grid, scan: Grid) -> bool:
    """Tell whether the organ runs into a side of the region that is not the scan's."""
    near = 1.5 * region.spacing
    below = (found.low < region.low + near) & (region.low > scan.low + near)
    above = (found.high > region.high - near) & (region.high < scan.high - near)
    return bool((below | above).any())


def run_networks(task: Task, image: Volume, shape: Volume, known: bool) -> Views:
    """Run the networks around a shape, and again around their answer if the region misfits it.

    A known shape is the organ itself, so only its parts are sought.
    """
    size = sphere_diameter(volume_mm3(shape))
    if known:
        refined = _logits(task, image, shape, True, size)
        if not task.slice_views:
            return refined
        # A stray stroke of the user's brush must not set the slices' scale.
        body = main_pieces(occupancy(shape, refined.grid).array > 0.5, SMALLEST_PIECE)
        box = refined.grid.cropped(bounding_box(body))
        return _with_slices(task, image, refined, shape, box, known=True) if body.any() else refined
    size = max(size, _LEAST_SIZE * task.plan.diameter_mm)
    for _ in range(_MAX_PASSES):
        refined = _logits(task, image, shape, False, size)
        inside = main_pieces(refined.logits[:, 0].mean(axis=0) > 0, SMALLEST_PIECE)
        if not inside.any():
            return refined
        found = tight(Volume(inside, refined.grid))
        overlap = dice(inside, occupancy(shape, refined.grid).array > 0.5)
        cut = _reaches_edge(found.grid, refined.grid, image.grid)
        grown = volume_mm3(found) > volume_mm3(shape)
        if not cut and (overlap > _SETTLED_DICE or not grown):
            break
        shape, size = found, max(size, sphere_diameter(volume_mm3(found)))
    if task.slice_views:
        return _with_slices(task, image, refined, found, found.grid, known=False)
    return _with_coarse_grid(task, image, refined, shape, size) if task.second_grid else refined


def quick_answer(task: Task, image: Volume, shape: Volume) -> Volume:
    """Return the organ near a shape, from one coarse view, in a tenth of the usual time."""
    size = max(sphere_diameter(volume_mm3(shape)), _LEAST_SIZE * task.plan.diameter_mm)
    one_view = replace(task, networks=task.networks[:1], sides=task.sides[:1])
    views = _logits(one_view, image, shape, False, size, _QUICK_ZOOM)
    return Volume(views.logits[0, 0] > 0, views.grid)
