"""Binary masks, each held as a tight crop of its scan's grid."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from .._util.arrays import Array, Bool, Float64
from .resample import regrid
from .volume import Box, Grid, Volume, view_of

SMALLEST_PIECE = 0.15
"""A piece of an organ is kept if it is at least this share of the largest piece."""
_SAME_PLACE = 0.1
"""Voxels whose centres are within this share of a voxel differ only by rounding in a header."""


def bounding_box(mask: Array) -> Box:
    """Return the box of the non-zero voxels; it is empty if there are none."""
    rows = np.asarray(mask.any(axis=2))
    if not rows.any():
        return (slice(0, 0),) * 3
    z, y = np.flatnonzero(rows.any(axis=1)), np.flatnonzero(rows.any(axis=0))
    x = np.flatnonzero(mask[z[0] : z[-1] + 1, y[0] : y[-1] + 1].any(axis=(0, 1)))
    return tuple(slice(int(used[0]), int(used[-1]) + 1) for used in (z, y, x))


def tight(mask: Volume) -> Volume:
    """Return a boolean copy of the non-zero voxels, cropped to them."""
    crop = mask.cropped(bounding_box(mask.array))
    return crop.with_array(np.ascontiguousarray(crop.array != 0))


def shared_boxes(first: Grid, second: Grid) -> tuple[Box, Box]:
    """Return where the voxels that two crops of one lattice share lie in each."""
    start = np.rint(first.index_of(second.origin)).astype(int)
    ends = np.array([start, start + second.shape])
    in_first, in_second = (
        ends.clip(0, first.shape),
        (np.array([[0] * 3, first.shape]) - start).clip(0, second.shape),
    )
    return tuple(map(slice, *in_first.tolist())), tuple(map(slice, *in_second.tolist()))


def placed(part: Volume, grid: Grid) -> Array:
    """Return a crop's values on another crop of the same lattice, and zero elsewhere."""
    array = np.zeros(grid.shape, part.array.dtype)
    target, source = shared_boxes(grid, part.grid)
    array[target] = part.array[source]
    return array


def enclosing(grids: Sequence[Grid]) -> Grid:
    """Return the smallest crop that holds all of these crops of one lattice."""
    filled = [grid for grid in grids if 0 not in grid.shape]
    if not filled:
        return grids[0]
    low = np.min([grid.low for grid in filled], axis=0)
    high = np.max([grid.high for grid in filled], axis=0)
    return grids[0].covering(low, high, grids[0].spacing)


def union(masks: Sequence[Volume]) -> Volume:
    grid = enclosing([mask.grid for mask in masks])
    joined = np.zeros(grid.shape, bool)
    for mask in masks:
        target, source = shared_boxes(grid, mask.grid)
        np.logical_or(joined[target], mask.array[source], out=joined[target])
    return Volume(joined, grid)


def intersect(first: Volume, second: Volume) -> bool:
    """Tell whether two crops of one lattice share a voxel."""
    in_first, in_second = shared_boxes(first.grid, second.grid)
    return bool((first.array[in_first] & second.array[in_second]).any())


def dice(first: Array, second: Array) -> float:
    """Return the overlap of two masks on one grid; two empty masks agree fully."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return 2 * np.count_nonzero(first & second) / total if total else 1.0


def overlap(first: Volume, second: Volume) -> float:
    """Return the Dice of two crops of one grid."""
    grid = enclosing([first.grid, second.grid])
    return dice(placed(first, grid), placed(second, grid))


def volume_mm3(mask: Volume) -> float:
    # A sum would first widen each boolean to 8 bytes.
    voxels = np.count_nonzero(mask.array) if mask.array.dtype == bool else mask.array.sum()
    return float(voxels) * mask.grid.voxel_mm3


def surface_faces(mask: Array) -> Array:
    """Count the voxel faces between a mask and the rest of its array, across each axis."""
    return np.array([np.count_nonzero(np.diff(mask, axis=axis)) for axis in range(3)])


def sphere_diameter(mm3: float) -> float:
    """Return the diameter of a ball of this volume: the measure of an organ's size."""
    return float(np.cbrt(6 * mm3 / np.pi))


def moments(mask: Volume) -> tuple[Float64, Float64]:
    """Return the centroid, and the standard deviation along each axis."""
    centre, spread = np.empty(3), np.empty(3)
    for axis in range(3):
        weights = mask.array.sum(axis=tuple({0, 1, 2} - {axis}))
        positions = mask.grid.centres(axis)
        centre[axis] = np.average(positions, weights=weights)
        spread[axis] = np.average((positions - centre[axis]) ** 2, weights=weights)
    return centre, np.sqrt(spread + mask.grid.spacing**2 / 12)


def occupancy(mask: Volume, grid: Grid, sigma_mm: float = 0.0) -> Volume:
    """Return the share of each voxel of another grid that the mask fills."""
    return regrid(mask.padded(1), grid, sigma_mm)


def signed_distance(mask: Volume, spacing: float, margin_mm: float) -> Volume:
    """Return the distance to the surface in mm, negative inside, on an isotropic grid."""
    grid = mask.grid.covering(mask.grid.low - margin_mm, mask.grid.high + margin_mm, spacing)
    filled = occupancy(mask, grid).array
    inside = filled >= min(0.5, filled.max())

    def distance_to(region: Volume) -> Array:
        image = region.to_image()
        distance = sitk.SignedMaurerDistanceMap(image, squaredDistance=False, useImageSpacing=True)
        # ITK measures between voxel centres; the surface lies half a voxel nearer.
        return sitk.GetArrayFromImage(distance) - spacing / 2

    distances = distance_to(Volume(inside, grid))
    body = grid.cropped(bounding_box(inside)).padded(1)
    box = grid.box_within(body.low, body.high)
    inward = distance_to(Volume(~inside[box], grid.cropped(box)))
    np.copyto(distances[box], -inward, where=inside[box])
    return Volume(distances, grid)


def numbered_pieces(mask: Bool) -> Array:
    """Return each voxel's connected piece, counted from 1. Pieces that meet at a corner are one."""
    numbering = sitk.ConnectedComponentImageFilter()
    numbering.FullyConnectedOn()
    # Starting threads takes longer than an organ's mask does.
    numbering.SetNumberOfWorkUnits(1)
    return sitk.GetArrayFromImage(numbering.Execute(sitk.GetImageFromArray(mask.view(np.uint8))))


def main_pieces(mask: Bool, least_share: float) -> Bool:
    """Drop connected pieces that are smaller than a share of the largest."""
    if not mask.any():
        return mask
    pieces = numbered_pieces(mask)
    sizes = np.bincount(pieces[mask])
    return np.take(sizes >= max(1, least_share * sizes.max()), pieces)


def same_grid(first: sitk.Image, second: sitk.Image) -> bool:
    """Tell whether two images have one grid, but for rounding in their headers."""
    return (
        first.GetSize() == second.GetSize()
        and np.allclose(first.GetOrigin(), second.GetOrigin(), rtol=0, atol=1e-2)
        and np.allclose(first.GetSpacing(), second.GetSpacing(), rtol=0, atol=1e-4)
        and np.allclose(first.GetDirection(), second.GetDirection(), rtol=0, atol=1e-4)
    )


def on_grid_of(scan: sitk.Image, labels: sitk.Image) -> sitk.Image:
    """Return labels on the scan's grid, matched in patient space."""
    if not same_grid(scan, labels):
        return sitk.Resample(labels, scan, sitk.Transform(), sitk.sitkNearestNeighbor)
    aligned = sitk.Image(labels)
    aligned.CopyInformation(scan)
    return aligned


def lookup(mask: Volume, points: Array) -> Bool:
    """Tell which frame points of shape (..., 3) lie in a voxel of the mask."""
    indices = np.floor(mask.grid.index_of(points) + 0.5).astype(np.int32)
    found = np.all((indices >= 0) & (indices < mask.grid.shape), axis=-1)
    found[found] = mask.array[tuple(indices[found].T)]
    return found


def looked_up_on(mask: Volume, grid: Grid) -> Volume:
    """Return a mask on any grid with the same axes: each voxel takes the nearest one's value."""
    array = mask.array
    for axis in range(3):
        offsets = (grid.centres(axis) - mask.grid.low[axis]) / mask.grid.spacing[axis]
        border = [(int(axis == other),) * 2 for other in range(3)]
        array = np.pad(array, border).take(np.floor(offsets).astype(int) + 1, axis, mode="clip")
    return Volume(array, grid)


def _on_lattice(mask: Volume, grid: Grid) -> Volume | None:
    """Return a mask as a crop of the grid's lattice, if its voxels are that lattice's."""
    own = mask.grid
    ends = grid.index_of(grid.from_lps(own.to_lps(own.point_at(np.diag(own.shape)))))
    start = grid.index_of(grid.from_lps(own.to_lps(own.origin)))
    if np.abs(np.vstack([start, ends - np.diag(own.shape)]) - start.round()).max() > _SAME_PLACE:
        return None
    return Volume(mask.array, replace(grid, shape=own.shape, origin=grid.point_at(start.round())))


def mask_on(scan: sitk.Image, mask: sitk.Image | Volume) -> Volume:
    """Return a mask's non-zero voxels as a tight crop of the scan's grid.

    The work grows with the mask's box, not with the scan.
    """
    return crop_of(view_of(scan).grid, tight(mask if isinstance(mask, Volume) else view_of(mask)))


def corners_on(grid: Grid, other: Grid) -> Float64:
    """Return the corners of any other grid, in this one's frame."""
    corners = np.array(list(itertools.product(*zip(other.low, other.high, strict=True))))
    return grid.from_lps(other.to_lps(corners))


def crop_of(grid: Grid, drawn: Volume) -> Volume:
    """Return a tight mask of any grid as a tight crop of this one."""
    if not drawn.array.size:
        return grid.empty()
    if aligned := _on_lattice(drawn, grid):
        box = aligned.grid.box_within(grid.low, grid.high)
        return (
            aligned
            if aligned.array[box].shape == drawn.array.shape
            else tight(aligned.cropped(box))
        )
    points = corners_on(grid, drawn.grid)
    crop = grid.cropped(grid.box_around(points.min(axis=0), points.max(axis=0)))
    if 0 in crop.shape:
        return grid.empty()
    resampled = on_grid_of(Volume(np.zeros(crop.shape, bool), crop).to_image(), drawn.to_image())
    return tight(Volume(sitk.GetArrayViewFromImage(resampled), crop))
