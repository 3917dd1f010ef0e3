"""Chooses, among the shapes that the landmarks allow, one for each organ."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._util.arrays import Array, Float64
from .._util.threads import thread_map
from ..imaging.masks import dice
from ..imaging.mesh import rasterise
from ..imaging.volume import Grid, Volume
from ..landmarks.detection import LandmarkModel, Landmarks, detect
from ..landmarks.estimate import Estimate
from ..landmarks.haar import REACH
from .boundary import WHOLE_SHARE, Outline
from .organ import OrganShape, Start

_WEAK_SUPPORT, _STRONG_SUPPORT = 0.35, 0.5
"""Below the first, an organ is also sought from its neighbours; above the second, only once."""
_MAX_STARTS = 3
_SLIDES = (0.22, 0.45)
"""In lengths of the organ."""
_LARGER_SCALES, _SMALLER_SCALES = (1.3, 1.7), (0.8,)
_LARGE_SIZE, _SMALL_SIZE = 1.2, 0.82
"""Of the mean shape's. Between them, the usual scale of detection is kept."""
_LONE_LARGE_SIZE, _LONE_WEAK_SUPPORT = 0.95, 0.45
"""One organ's size varies far more than a whole body's, so it is sought larger more readily."""
_GUIDED_STEP = 6
"""Voxels between voters. In a region that is known to hold the organs, few voters are needed."""
_SUPPORT_POWER = 0.4
"""Landmarks are shared among rival shapes, so they tell those apart less than the boundary does."""
_IN_VIEW_POWER = 0.3
"""The less of a shape is in view, the easier it is to fit."""
_BORROWED_SUPPORT = 0.7
"""A shape placed by its neighbours counts for this share of its own landmarks' support."""

type OutlineOf = Callable[[int, Float64], Outline]
"""Fits and scores an organ's mesh, given the organ's index and a shape's parameters."""
type Confirms = Callable[[int, Outline], bool]
"""Tells whether another proposer puts the organ with this index where an outline is."""


class Sighting(NamedTuple):
    """Where another proposer sees an organ."""

    organ: int
    centre: Float64
    size: float
    """Its diameter over the usual one."""
    mm3: float


@dataclass(frozen=True, eq=False)
class Located:
    """An organ's landmarks, the shape that they imply, and that shape on the boundary."""

    start: Start
    outline: Outline
    expected_share: float = 1.0
    """How much of it is in view, going by where the other organs lie."""
    confirmed: bool = False
    """Another proposer agrees with the first shape, so no other was tried."""

    @property
    def evidence(self) -> float:
        outline = self.outline
        return float(outline.score**2 * self.start.support**_SUPPORT_POWER * outline.share_in_view)


def find_landmarks(
    model: LandmarkModel, organs: Sequence[OrganShape], image: Volume, estimate: Estimate
) -> Landmarks:
    """Detect at the usual scale, then at others for as long as the landmarks agree better."""

    def attempt(scale: float) -> tuple[float, float, Landmarks]:
        found = detect(model, image, scale, estimate=estimate)
        starts = [next(organ.starts(found)) for organ in organs]
        size = float(np.median([start.scale for start in starts]))
        return float(np.mean([start.support for start in starts])), size, found

    support, size, found = attempt(1.0)
    lone_and_large = len(organs) == 1 and (size > _LONE_LARGE_SIZE or support < _LONE_WEAK_SUPPORT)
    scales: tuple[float, ...] = _SMALLER_SCALES if size < _SMALL_SIZE else ()
    for scale in _LARGER_SCALES if size > _LARGE_SIZE or lone_and_large else scales:
        rescaled = attempt(scale)
        if rescaled[0] < support:
            break
        support, _, found = rescaled
    return found


def usual_centres(organs: Sequence[OrganShape], layout: Array) -> Float64:
    return np.array(
        [(layout[o.landmarks] - o.shape.mean[o.landmark_vertices]).mean(axis=0) for o in organs]
    )


def landmarks_around(
    model: LandmarkModel,
    organs: Sequence[OrganShape],
    image: Volume,
    estimate: Estimate,
    sightings: Sequence[Sighting],
) -> Landmarks:
    """Detect once, at the sightings' scale, in the region where they say that all organs lie."""
    seen, centres, sizes, volumes = map(np.array, zip(*sightings, strict=True))
    size = float(np.clip(np.median(sizes), min(_SMALLER_SCALES), max(_LARGER_SCALES)))
    scale = 1.0 if len(organs) > 1 and _SMALL_SIZE <= size <= _LARGE_SIZE else size
    layout = scale * model.context.layout
    # A median, in which large organs count most: a small one may be seen far off, in a leg.
    shifts = centres - usual_centres(organs, layout)[seen]
    points = layout + np.quantile(shifts, 0.5, axis=0, weights=volumes, method="inverted_cdf")
    margin = REACH * model.spacing_mm * scale
    box = image.grid.box_around(points.min(axis=0) - margin, points.max(axis=0) + margin)
    return detect(model, image.cropped(box), scale, _GUIDED_STEP, estimate=estimate)


def _rivals(
    index: int, organ: OrganShape, found: Landmarks, outline_of: OutlineOf, confirms: Confirms
) -> list[Located]:
    rivals: list[Located] = []
    for start in itertools.islice(organ.starts(found), _MAX_STARTS):
        outline = outline_of(index, start.parameters)
        # Only the first may be confirmed, or the other proposer would choose among the rivals.
        if not rivals and confirms(index, outline):
            return [Located(start, outline, confirmed=True)]
        rivals.append(Located(start, outline))
        if start.support > _STRONG_SUPPORT:
            break
    return rivals


def _best(rivals: Sequence[Located]) -> Located:
    return max(rivals, key=lambda rival: rival.evidence)


def _slid(
    index: int, organ: OrganShape, located: Located, scan: Grid, outline_of: OutlineOf
) -> Located:
    """Search again with a cut organ further out of the scan, and keep the best boundary.

    Only landmarks in view can be detected, so they pull a cut organ into the scan.
    """
    start = located.start
    sure = located.confirmed or start.support > _STRONG_SUPPORT
    if sure or located.outline.share_in_view >= WHOLE_SHARE:
        return located
    vertices = organ.shape.vertices(start.parameters)
    beyond = np.array([vertices < scan.low, vertices > scan.high]).mean(axis=1)
    axis, options = int(beyond.sum(axis=0).argmax()), [located]
    for sign, slide in itertools.product(np.array([-1, 1])[beyond[:, axis] > 0], _SLIDES):
        parameters = np.zeros_like(start.parameters)
        parameters[:3] = start.parameters[:3]
        parameters[axis] += sign * slide * np.ptp(organ.shape.mean[:, axis])
        points = organ.shape.vertices(parameters, organ.landmark_vertices)
        outline = outline_of(index, parameters)
        options.append(Located(Start(parameters, points, start.support), outline))
    return max(
        options, key=lambda one: one.outline.score * one.outline.share_in_view**_IN_VIEW_POWER
    )


def _from_neighbours(
    index: int, organs: Sequence[OrganShape], best: Sequence[Located], layout: Array
) -> Start:
    """Return the mean shape, where the other organs say that this one usually lies."""
    usual = usual_centres(organs, layout)
    guesses = np.array([other.start.parameters[:3] for other in best]) + usual[index] - usual
    # Neighbours that are out of view are found somewhere too, but with little support.
    weights = np.array([other.evidence * other.start.support**2 for other in best]) + 1e-12
    weights[index] = 0
    organ = organs[index]
    parameters = np.zeros_like(best[index].start.parameters)
    parameters[:3] = np.average(guesses, axis=0, weights=weights)
    points = organ.shape.vertices(parameters, organ.landmark_vertices)
    return Start(parameters, points, _BORROWED_SUPPORT * best[index].start.support)


def locate_organs(
    shapes: Sequence[OrganShape],
    found: Landmarks,
    scan: Grid,
    outline_of: OutlineOf,
    confirms: Confirms = lambda *_: False,
) -> list[Located]:
    """Search each organ's rival shapes, and keep those that fit best without sharing space."""
    rivals = list(
        thread_map(lambda pair: _rivals(*pair, found, outline_of, confirms), enumerate(shapes))
    )
    best = [_best(options) for options in rivals]
    if len(shapes) == 1:
        return [_slid(0, shapes[0], best[0], scan, outline_of)]

    def second_try(index: int) -> Located:
        start = _from_neighbours(index, shapes, best, found.layout)
        return Located(start, outline_of(index, start.parameters))

    weak = [
        i for i, one in enumerate(best) if one.start.support < _WEAK_SUPPORT and not one.confirmed
    ]
    for index, located in zip(weak, thread_map(second_try, weak), strict=True):
        rivals[index].append(located)
    chosen = _untangled(shapes, rivals, 2 * found.spacing_mm)

    def settle(index: int) -> Located:
        organ, expected = shapes[index], _from_neighbours(index, shapes, chosen, found.layout)
        share = float(scan.contains(organ.shape.vertices(expected.parameters)).mean())
        return replace(_slid(index, organ, chosen[index], scan, outline_of), expected_share=share)

    return list(thread_map(settle, range(len(shapes))))


def _untangled(
    organs: Sequence[OrganShape], rivals: Sequence[Sequence[Located]], spacing: float
) -> list[Located]:
    """Maximise the total evidence, where space that two organs claim counts for only one."""
    picks = [options.index(_best(options)) for options in rivals]
    contested = [organ for organ, options in enumerate(rivals) if len(options) > 1]
    if contested:
        vertices = np.vstack([r.outline.vertices for options in rivals for r in options])
        grid = Grid.around(vertices, max(spacing, float(np.ptp(vertices, axis=0).max()) / 64))
        masks = [
            [rasterise(r.outline.vertices, organ.shape.faces, grid).array > 0.5 for r in options]
            for organ, options in zip(organs, rivals, strict=True)
        ]

    def worth(organ: int, option: int) -> float:
        own = rivals[organ][option].evidence
        return own - sum(
            dice(masks[organ][option], masks[other][pick]) * min(own, rivals[other][pick].evidence)
            for other, pick in enumerate(picks)
            if other != organ
        )

    for organ in sorted(contested, key=lambda organ: rivals[organ][picks[organ]].evidence) * 2:
        picks[organ] = int(
            np.argmax([worth(organ, option) for option in range(len(rivals[organ]))])
        )
    return [options[pick] for options, pick in zip(rivals, picks, strict=True)]
