"""The second stage: a rough shape for each organ, and the evidence for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from .._util.arrays import Float64
from .._util.threads import thread_map
from ..appearance.fitting import Appearance, reconstruct
from ..appearance.pose import affine_between
from ..imaging.masks import moments, occupancy, sphere_diameter, tight, volume_mm3
from ..imaging.mesh import rasterise
from ..imaging.volume import Grid, Volume
from ..landmarks.estimate import Estimate
from ..model.model import Model
from ..results.findings import is_cut
from ..shapes.boundary import Outline, search_boundary
from ..shapes.distribution import ShapeModel
from ..shapes.locating import Located, Sighting, find_landmarks, landmarks_around, locate_organs
from .method import Method

_AGREEING_SHARE = 0.5
"""Of the coarse network's usual Dice on an organ. Shapes in one place overlap by more."""
_BORDER_VOXELS = 3
_NATIVE_WITHIN = 1.5
"""An axis keeps the scan's own voxels unless the wanted ones are this many times larger."""
_MEAN_SHAPE_VOXELS = 40


@dataclass(frozen=True, eq=False)
class Proposal:
    """Where one organ may be."""

    organ: str
    outline: Volume
    """The share of each voxel that the shape fills."""
    mask: Volume
    appearance: Appearance
    """Toth's reconstruction of the image, at the shape's pose."""
    evidence: Float64
    """Landmark support, boundary score and NCC, as shares of what they are in training."""
    given: bool = False
    """The shape is the user's own mask, so there is no evidence but the NCC."""
    share_in_view: float = 1.0
    expected_share: float = 1.0
    """How much of it is in view, going by where the other organs lie."""
    landmarks: Mapping[str, Float64] = field(default_factory=dict)
    best_support: float = 1.0
    """The greatest landmark support of any organ in the scan."""
    from_coarse: bool = False
    """The shape is the coarse network's. The evidence is still that for Lay's."""
    second: Volume | None = None
    """The other proposer's outline, if there are two."""

    @property
    def lay_outline(self) -> Volume:
        return self.second if self.from_coarse and self.second else self.outline

    @property
    def coarse_outline(self) -> Volume:
        return self.outline if self.from_coarse or not self.second else self.second


def outline_dice(mask: Volume, outline: Volume) -> float:
    """Return the Dice of a mask and an outline on any grids. Nothing overlaps an empty one."""
    if not (mask.array.size and outline.array.size):
        return 0.0
    shared = occupancy(outline, mask.grid).array[mask.array].sum() * mask.grid.voxel_mm3
    return float(2 * shared / (volume_mm3(mask) + volume_mm3(outline) + 1e-9))


def working_grid(model: Model, organ: str, scan: Grid, low: Float64, high: Float64) -> Grid:
    """Return the grid on which the papers' stages draw an organ that lies in a box."""
    spacing = model.region(organ).finest_spacing
    border = _BORDER_VOXELS * spacing
    box = scan.cropped(scan.box_around(low - border, high + border))
    return box.respaced(np.where(spacing > _NATIVE_WITHIN * scan.spacing, spacing, scan.spacing))


def relative_size(model: Model, organ: str, mask: Volume) -> float:
    """Return a mask's diameter over the organ's usual one."""
    return sphere_diameter(volume_mm3(mask)) / model.region(organ).diameter_mm


def _filled(model: Model, organ: str, scan: Grid, vertices: Float64) -> Volume:
    grid = working_grid(model, organ, scan, vertices.min(axis=0), vertices.max(axis=0))
    return rasterise(vertices, model.shapes[model.index(organ)].shape.faces, grid)


def _sighting(model: Model, organ: str, mask: Volume, scan: Grid) -> Sighting:
    size = relative_size(model, organ, mask)
    # Of a cut organ, only the least size is known.
    size = max(size, 1.0) if is_cut(mask, scan) else size
    return Sighting(model.index(organ), moments(mask)[0], size, volume_mm3(mask))


def _appearance_at(model: Model, index: int, image: Volume, vertices: Float64) -> Appearance:
    pose = affine_between(model.shapes[index].shape.mean, vertices)
    return reconstruct(model.appearances[index], {0: image}, pose)


def locate(
    model: Model,
    image: Volume,
    method: Method = Method.LANDMARKS,
    estimate: Estimate = Estimate.PEAK,
    guide: Mapping[str, Volume] | None = None,
) -> list[Located]:
    """Detect the landmarks, and choose a shape for each organ.

    A guide holds the coarse network's masks. It sets the region and scale of detection, keeps
    the boundary search brief, and ends the search for an organ whose first shape agrees with it.
    It moves no shape and enters no score. If no shape agrees, the search starts again without it.
    """

    def on_boundary(index: int, parameters: Float64, brief: bool = False) -> Outline:
        organ = model.shapes[index]
        return search_boundary(organ.shape, organ.boundary, image, parameters, brief)

    def as_placed(index: int, parameters: Float64) -> Outline:
        """Toth's method has no boundary detector, so its NCC scores a shape, on that scale."""
        vertices = model.shapes[index].shape.vertices(parameters)
        _, boundary, ncc = model.usual_evidence[index]
        score = max(_appearance_at(model, index, image, vertices).ncc, 0) * boundary / ncc
        return Outline(vertices, float(score), float(image.grid.contains(vertices).mean()))

    def confirms(index: int, outline: Outline) -> bool:
        organ = model.anatomy.organs[index]
        if not (model.coarse and organ in masks):
            return False
        agreement = outline_dice(masks[organ], _filled(model, organ, image.grid, outline.vertices))
        return bool(agreement > _AGREEING_SHARE * model.coarse.usual_dice[index])

    if masks := guide or {}:
        sightings = [_sighting(model, organ, mask, image.grid) for organ, mask in masks.items()]
        found = landmarks_around(model.landmarks, model.shapes, image, estimate, sightings)
        briefly = partial(on_boundary, brief=True)
        located = locate_organs(model.shapes, found, image.grid, briefly, confirms)
        if any(one.confirmed for one in located):
            return located
    found = find_landmarks(model.landmarks, model.shapes, image, estimate)
    outline_of = as_placed if method is Method.MLA else on_boundary
    return locate_organs(model.shapes, found, image.grid, outline_of)


def proposal_from(model: Model, organ: str, image: Volume, located: Located) -> Proposal:
    index, vertices = model.index(organ), located.outline.vertices
    outline = _filled(model, organ, image.grid, vertices)
    appearance = _appearance_at(model, index, image, vertices)
    scores = np.array([located.start.support, located.outline.score, appearance.ncc])
    return Proposal(
        organ,
        outline,
        tight(outline.with_array(outline.array > 0.5)),
        appearance,
        scores / model.usual_evidence[index],
        share_in_view=located.outline.share_in_view,
        expected_share=located.expected_share,
        landmarks=dict(zip(model.shapes[index].landmark_names, located.start.points, strict=True)),
    )


def propose(
    model: Model,
    image: Volume,
    method: Method = Method.LANDMARKS,
    estimate: Estimate = Estimate.PEAK,
    guide: Mapping[str, Volume] | None = None,
) -> dict[str, Proposal]:
    """Return a proposal for every organ, whether it is in the scan or not."""
    pairs = zip(model.anatomy.organs, locate(model, image, method, estimate, guide), strict=True)
    proposals = list(thread_map(lambda pair: proposal_from(model, pair[0], image, pair[1]), pairs))
    best = max(float(proposal.evidence[0]) for proposal in proposals)
    return {proposal.organ: replace(proposal, best_support=best) for proposal in proposals}


def pose_of_mask(shape: ShapeModel, mask: Volume) -> Float64:
    """Return the affine pose that gives the mean shape a mask's centre and spread."""
    mean = shape.mean.astype(float)
    filled = rasterise(mean, shape.faces, Grid.around(mean, np.ptp(mean) / _MEAN_SHAPE_VOXELS))
    (centre, spread), (usual_centre, usual) = moments(mask), moments(filled)
    return np.column_stack([np.diag(spread / usual), centre - usual_centre * spread / usual])


def propose_given(model: Model, organ: str, image: Volume, mask: Volume) -> Proposal:
    """Take the user's own mask of an organ as its proposal."""
    index = model.index(organ)
    grid = working_grid(model, organ, image.grid, mask.grid.low, mask.grid.high)
    pose = pose_of_mask(model.shapes[index].shape, mask)
    appearance = reconstruct(model.appearances[index], {0: image}, pose)
    evidence = np.array([1, 1, appearance.ncc / model.usual_evidence[index, 2]])
    return Proposal(organ, occupancy(mask, grid), mask, appearance, evidence, given=True)
