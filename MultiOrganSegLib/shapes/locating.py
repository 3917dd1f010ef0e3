"""Chooses, among the shapes that the landmarks allow, one for each organ."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Bool, Float64
from ..imaging.volume import Grid, Volume
from ..landmarks.detection import LandmarkModel, Landmarks, detect
from ..parallel import each
from .boundary import Outline, search_boundary
from .mesh import rasterise
from .organ import OrganShape, Start

_MAX_STARTS = 3
_RIVAL_SUPPORT = 0.45
"""Another start is searched too if it has this share of the best one's support."""


@dataclass(frozen=True, eq=False)
class Located:
    """An organ's landmarks, the shape that they imply, and that shape on the boundary."""

    start: Start
    outline: Outline

    @property
    def evidence(self) -> float:
        return float(self.outline.score * self.start.support**0.3)


def find_landmarks(model: LandmarkModel, organs: Sequence[OrganShape], image: Volume) -> Landmarks:
    """Detect at the usual scale, then at others for as long as the landmarks agree better."""

    def attempt(scale: float) -> tuple[float, float, Landmarks]:
        found = detect(model, image, scale)
        starts = [next(organ.starts(found)) for organ in organs]
        size = float(np.median([start.scale for start in starts]))
        return float(np.mean([start.support for start in starts])), size, found

    support, size, found = attempt(1.0)
    # One organ's size varies far more than a whole body's.
    large = size > 1.2 or (len(organs) == 1 and (size > 0.95 or support < 0.45))
    for scale in (1.3, 1.7) if large else (0.8,) if size < 0.82 else ():
        rescaled = attempt(scale)
        if rescaled[0] < support:
            break
        support, _, found = rescaled
    return found


def _rivals(organ: OrganShape, found: Landmarks, image: Volume) -> list[Located]:
    rivals: list[Located] = []
    for start in itertools.islice(organ.starts(found), _MAX_STARTS):
        if rivals and start.support < _RIVAL_SUPPORT * rivals[0].start.support:
            break
        outline = search_boundary(organ.shape, organ.boundary, image, start.parameters)
        rivals.append(Located(start, outline))
    return rivals


def locate_organs(
    organs: Mapping[str, OrganShape], found: Landmarks, image: Volume
) -> dict[str, Located]:
    """Search each organ's rival shapes, and keep those that fit best without sharing space."""
    rivals = list(each(lambda organ: _rivals(organ, found, image), organs.values()))
    chosen = [max(options, key=lambda option: option.evidence) for options in rivals]
    if len(organs) > 1 and any(len(options) > 1 for options in rivals):
        chosen = _untangled(list(organs.values()), rivals, 2 * found.spacing_mm)
    return dict(zip(organs, chosen, strict=True))


def _untangled(
    organs: Sequence[OrganShape], rivals: Sequence[Sequence[Located]], spacing: float
) -> list[Located]:
    vertices: Float64 = np.vstack([r.outline.vertices for options in rivals for r in options])
    grid = Grid.around(vertices, max(spacing, float(np.ptp(vertices, axis=0).max()) / 64))
    masks: list[list[Bool]] = [
        [rasterise(r.outline.vertices, organ.shape.faces, grid).array > 0.5 for r in options]
        for organ, options in zip(organs, rivals, strict=True)
    ]

    def shared(first: Bool, second: Bool) -> float:
        return np.count_nonzero(first & second) / max(
            1, min(map(np.count_nonzero, (first, second)))
        )

    picks = [int(np.argmax([r.evidence for r in options])) for options in rivals]
    # The least sure organ gives way first.
    for organ in np.argsort(
        [options[p].evidence for options, p in zip(rivals, picks, strict=True)]
    ):
        others = [masks[other][pick] for other, pick in enumerate(picks) if other != organ]
        clashes = np.array([max(shared(mask, other) for other in others) for mask in masks[organ]])
        picks[organ] = int(np.argmax([r.evidence for r in rivals[organ]] * (1 - 0.8 * clashes)))
    return [options[pick] for options, pick in zip(rivals, picks, strict=True)]
