"""Discriminative boundary search along the normals (Lay's equation 10)."""

from dataclasses import dataclass

import numpy as np

from .._util.arrays import Array, Float32, Float64, require_shape, require_within
from ..errors import require
from ..imaging.mesh import diffused, vertex_normals
from ..imaging.resample import regrid, sample, sampling_of, smoothed
from ..imaging.volume import Grid, Volume
from ..landmarks.boosting import BoostingTree
from ..landmarks.haar import gradient_magnitude
from .distribution import ShapeModel, kernel

SEARCH = 6
"""Steps searched on each side of a vertex."""
WINDOW = 7
"""Steps that the detector sees on each side of a candidate."""
WHOLE_SHARE = 0.9
"""An organ with this share of its surface in view is not cut by the scan's edge."""

_SCHEDULE = ((0, 8, True), (1, 2, True), (1, 2, False))
"""The level, its most rounds, and whether they project onto the shape model."""
_BRIEF_SCHEDULE = ((0, 3, True), (1, 1, True), (1, 1, False))
_CONTEXT = 7
"""Features that follow the profile's: the place on the organ, the normal, and the interior."""
_CHANNELS = 3
_INTERIOR_STEPS = 4
"""How far inside the surface the organ's own brightness is read."""
_UNSEEN_SCORE = 0.05
_STEP_COST = 0.015
"""In log probability, for each squared step: of two like edges, the nearer wins."""
_STIFFNESS = {True: 0.1, False: 0.25}
"""How strongly neighbours move alike, with and without the shape model to hold them."""
_PULLS = np.array([0, 0.3, 1, 1])
"""The share of the stiffness in each round of choosing steps."""
_LEAST_SCORE = 0.01
_INDEPENDENT_VERTICES = 250
"""Neighbouring vertices err together, so a whole mesh counts as this many points."""
_SETTLED_STEPS = 0.3


@dataclass(frozen=True)
class BoundaryFeatures:
    """Where along a normal the detectors read, in steps, and in which of Profiles' channels."""

    levels: tuple[float, ...] = (2.2, 1.0)
    """Each level's step, in multiples of the organ's finest."""
    singles: tuple[tuple[int, ...], ...] = (
        *((0, a) for a in range(-3, 4)),
        *((c, a) for c in (1, 2) for a in (-7, -4, -2, 0, 2, 4, 7)),
    )
    pairs: tuple[tuple[int, ...], ...] = (
        *((0, a, a - 1) for a in range(-2, 4)),
        *((0, a, -a) for a in (1, 2, 3)),
        *((0, a, 0) for a in (-5, -3, -2, 2, 3, 5)),
        *((1, a, b) for a, b in ((1, -1), (3, -3), (-1, -4), (4, 1), (-3, -7), (7, 3), (6, -2))),
        *((2, a, b) for a, b in ((0, -3), (3, 0), (3, -3), (1, -1))),
    )
    """Differences between two places."""

    def __post_init__(self) -> None:
        require_shape("levels", np.array(self.levels), 2)
        require_within("levels", np.array(self.levels), 0.25, 8)
        for width, rows in ((2, np.array(self.singles)), (3, np.array(self.pairs))):
            require_shape("boundary features", rows, None, width)
            require_within("boundary channels", rows[:, 0], 0, _CHANNELS - 1)
            require_within("boundary offsets", rows[:, 1:], -WINDOW, WINDOW)

    @property
    def count(self) -> int:
        return len(self.singles) + len(self.pairs) + _CONTEXT


@dataclass(frozen=True, eq=False)
class BoundaryModel:
    """One organ's detectors, coarse to fine."""

    step_mm: float
    detectors: tuple[BoostingTree, ...]
    features: BoundaryFeatures

    def __post_init__(self) -> None:
        require_within("step_mm", self.step_mm, 0.05, 50)
        counts = [detector.feature_count for detector in self.detectors]
        wanted = [self.features.count] * len(self.features.levels)
        require(counts == wanted, "the boundary detectors do not fit")


def surroundings(
    image: Volume, vertices: Float64, step_mm: float, features: BoundaryFeatures
) -> Volume:
    """Return the image near a mesh, at the resolution of the search."""
    reach = (SEARCH + WINDOW) * max(features.levels) * step_mm
    low = np.clip(vertices.min(axis=0) - reach, image.grid.low, image.grid.high)
    high = np.clip(vertices.max(axis=0) + reach, image.grid.low, image.grid.high)
    spacing = np.maximum(image.grid.spacing, 1.1 * step_mm)
    near = image.grid.covering(low, high, spacing)
    # Starting on a voxel of the scan keeps thick slices sharp.
    origin = image.grid.point_at(np.rint(image.grid.index_of(near.origin)))
    return regrid(image, Grid(near.shape, spacing, origin, near.axes))


class Profiles:
    """Reads the detector's features along normals: intensity, its trend, and texture."""

    def __init__(
        self, near: Volume, shape: ShapeModel, step_mm: float, features: BoundaryFeatures
    ) -> None:
        coarse = near.grid.respaced(np.maximum(near.grid.spacing, 2 * step_mm))
        texture = near.with_array(gradient_magnitude(near.array))
        self._channels = [
            near,
            regrid(near, coarse, 2 * step_mm),
            smoothed(regrid(texture, coarse), step_mm),
        ]
        self._shape, self._step_mm, self._features = shape, step_mm, features
        self._reads = [np.array(rows, np.int32) for rows in (features.singles, features.pairs)]

    def interior(self, vertices: Float64, normals: Float64) -> float:
        """Return the organ's own brightness, against which the features are measured."""
        inside = vertices - _INTERIOR_STEPS * self._step_mm * normals
        return float(np.median(sample(self._channels[1], inside)))

    def features(
        self,
        which: Array,
        points: Float64,
        normals: Float64,
        interior: float,
        step: float,
        search: int,
    ) -> Float32:
        """Return (features, candidates * points), for candidates -search to search."""
        offsets = np.arange(-search - WINDOW, search + WINDOW + 1, dtype=np.float32) * float(step)
        lines = [np.ascontiguousarray(array.T, np.float32) for array in (points, normals)]
        profiles = np.empty((_CHANNELS, len(offsets), len(points)), np.float32)
        levels = (interior, interior, 0)
        for channel, level, profile in zip(self._channels, levels, profiles, strict=True):
            kernel.read_profiles(*sampling_of(channel), *lines, offsets, level, profile)
        # Where on the organ a point lies decides what its boundary looks like.
        context = np.empty((_CONTEXT, len(points)), np.float32)
        context[:3], context[3:6], context[6] = self._shape.mean[which].T, lines[1], interior
        values = np.empty((self._features.count, 2 * search + 1, len(points)), np.float32)
        kernel.fill_features(profiles, *self._reads, context, values)
        return values.reshape(self._features.count, -1)


@dataclass(frozen=True, eq=False)
class Outline:
    """An organ's mesh after the search."""

    vertices: Float64
    score: float
    """The boundary detector's mean probability, over the vertices in view."""
    share_in_view: float


def _smoothest_best(scores: Float64, neighbours: Array, stiffness: float) -> Float64:
    """Return each vertex's best step, given that its neighbours should move alike."""
    steps, vertices = scores.shape
    best, scratch = np.empty(vertices), np.zeros((steps + 4, vertices))
    pulls = stiffness * _PULLS
    kernel.choose_steps(scores, neighbours, _LEAST_SCORE, _STEP_COST, pulls, scratch, best)
    return best


def search_boundary(
    shape: ShapeModel,
    boundary: BoundaryModel,
    image: Volume,
    parameters: Float64,
    brief: bool = False,
) -> Outline:
    """Move a shape onto the boundary: within the shape model first, then a little beyond it.

    A brief search is for a shape that serves as a second opinion, and not as the answer.
    """
    vertices = shape.vertices(parameters)
    near = surroundings(image, vertices, boundary.step_mm, boundary.features)
    profiles = Profiles(near, shape, boundary.step_mm, boundary.features)
    every = np.arange(len(vertices))

    def score_steps(level: int, search: int) -> tuple[Float64, Float64, Array]:
        step = boundary.features.levels[level] * boundary.step_mm
        normals = vertex_normals(vertices, shape.faces)
        seen = image.grid.contains(vertices)
        interior = profiles.interior(vertices[seen], normals[seen]) if seen.any() else 0.0
        values = profiles.features(every, vertices, normals, interior, step, search)
        scores = boundary.detectors[level].probability(values).reshape(-1, len(every))
        # Beyond the scan there is no evidence, so no step is better than another.
        return normals, np.where(seen, scores, np.float64(_UNSEEN_SCORE)), seen

    for level, rounds, projected in _BRIEF_SCHEDULE if brief else _SCHEDULE:
        step = boundary.features.levels[level] * boundary.step_mm
        for _ in range(rounds):
            normals, scores, seen = score_steps(level, SEARCH)
            moves = _smoothest_best(scores, shape.neighbours, _STIFFNESS[projected]) * step
            before = vertices
            if projected:
                targets = vertices + moves[:, None] * normals
                weights = scores.max(axis=0) * seen + _LEAST_SCORE
                weights *= _INDEPENDENT_VERTICES / len(every)
                parameters = shape.fit(parameters, slice(None), targets, weights, step, 1, normals)
                vertices = shape.vertices(parameters)
            else:
                vertices = vertices + diffused(moves[:, None] * normals, shape.neighbours, 1)
            moved = np.abs(np.einsum("ij,ij->i", vertices - before, normals))
            if np.percentile(moved, 95) < _SETTLED_STEPS * step:
                break
    _, scores, seen = score_steps(1, 0)
    return Outline(
        vertices, float(scores[0, seen].mean()) if seen.any() else 0.0, float(seen.mean())
    )
