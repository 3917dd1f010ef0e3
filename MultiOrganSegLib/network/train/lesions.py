"""Puts a tumour into a training crop. It changes how a structure looks, not what it is."""

from dataclasses import dataclass

import numpy as np

from ..._util.arrays import Float32
from ...imaging.resample import regrid, sample, smooth_noise
from ...imaging.volume import Volume

_ODDS_WITH_PARTS, _ODDS = 0.55, 0.15
"""Parts are told apart by their brightness, so a tumour misleads them most."""
_RADIUS = (0.1, 0.4)
"""In diameters of the organ."""
_CONFINED, _BULGING = 0.7, 0.35
"""How often it stays in one part, and how often it pushes the organ's outline out."""
_MOST_BULGE = 0.45
"""In its own radii. More would fold the image."""
_DARK_PERCENTILES, _DARKER = (3, 40), 0.2
"""Its level is among the organ's darker values, or this much below in prepared values."""


@dataclass(frozen=True, eq=False)
class Lesion:
    depth: Volume
    """On a crop's knots: 1 at its centre and 0 at its edge."""
    hosts: list[Volume]
    """The occupancy of the structures that it may fill."""
    level: float

    def paint(self, image: Volume, points: Float32, rng: np.random.Generator) -> None:
        """Darken a crop in place, given the point of the scan that each voxel shows."""
        depth = regrid(self.depth, image.grid).array
        near = depth > 0
        values, within = image.array[near], sum(sample(one, points[near]) for one in self.hosts)
        share = np.minimum(depth[near] / rng.uniform(0.03, 0.4), 1) * np.minimum(within, 1)
        if share.any():
            texture = rng.uniform(0.2, 1) * (values - np.average(values, weights=share))
            image.array[near] = values + share * (self.level + texture - values)


def grow_lesion(
    image: Volume, structures: list[Volume], diameter: float, warp: Volume, rng: np.random.Generator
) -> Lesion | None:
    """Perhaps start a tumour in an organ or one of its parts. A bulge changes the warp in place."""
    if rng.random() > (_ODDS_WITH_PARTS if len(structures) > 1 else _ODDS):
        return None
    points, host = warp.array, rng.integers(len(structures))
    inside = [sample(structure, points) > 0.5 for structure in structures]
    if not inside[host].any():
        return None
    organ, centre = points[np.any(inside, axis=0)], rng.choice(points[inside[host]])
    radius = diameter * rng.uniform(*_RADIUS)
    distance = np.linalg.norm((points - centre) / (radius * rng.lognormal(0, 0.2, 3)), axis=-1)
    if rng.random() < _BULGING:
        outward = centre - organ.mean(axis=0)
        outward *= rng.uniform(0, _MOST_BULGE) * radius / (np.linalg.norm(outward) + 1e-6)
        points -= np.exp(-(distance**2))[..., None] * outward
    depth = 1 - distance + rng.uniform(0, 0.25) * smooth_noise(warp.grid, 2 * radius, rng)
    dark = np.percentile(sample(image, organ), rng.uniform(*_DARK_PERCENTILES))
    hosts = [structures[host]] if rng.random() < _CONFINED else structures
    return Lesion(warp.with_array(depth), hosts, float(dark - rng.uniform(0, _DARKER)))
