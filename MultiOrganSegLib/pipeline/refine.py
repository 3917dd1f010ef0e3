"""The third stage: from an organ's rough shape to logits, by the networks or by a paper."""

from collections.abc import Mapping
from dataclasses import dataclass

from .._util.arrays import Array, sigmoid
from ..appearance.fitting import Appearance, level_sets, part_scores, reconstruct, search_pose
from ..imaging.masks import occupancy
from ..imaging.modality import Modality
from ..imaging.resample import smoothed
from ..imaging.volume import Volume
from ..model.model import Model
from ..network.refine import run_networks
from ..network.specks import remove_specks
from ..network.views import Task
from ..results.logits import Logits
from .method import Method
from .propose import Proposal, working_grid

_LOGIT_RANGE = 12.0
"""Turns an occupancy or a normalised level set into something like a logit."""
ENOUGH_CASES = 10
"""A network that has seen fewer cannot tell an organ that looks new from one that is not there."""
_SHAPE_WEIGHT, _SHAPE_BLUR = 0.6, 0.05
"""With two cases the shape has this weight, so the network moves only its edge, which is blurred
by this share of the diameter. The weight falls to nothing at enough cases."""
_FAR_OUTSIDE = 2.0
"""A normalised level set, beyond its template."""


@dataclass(frozen=True, eq=False)
class Prediction:
    """One method's answer for one organ, before it is put on the scan's grid."""

    proposal: Proposal
    logits: Logits
    appearance: Appearance
    views: tuple[Logits, ...] = ()
    """What the networks said from each view. The papers' methods have none."""
    method: Method = Method.FULL


def uses_networks(model: Model, method: Method) -> bool:
    return method is Method.FULL and bool(model.networks)


def heeded_structures(model: Model, organ: str, method: Method) -> list[str]:
    """Return the structures whose known masks change how an organ is refined."""
    coupled = model.appearances[model.index(organ)].neighbours if method is Method.MLA else ()
    return [*model.anatomy.family(organ), *coupled]


def network_task(model: Model, organ: str) -> Task:
    partners, family = model.plan.mirror_partners, model.anatomy.family(organ)
    sides = [(model.index(organ), 1)]
    if organ in partners and all(partners.get(part) == part for part in family[1:]):
        sides.append((model.index(partners[organ]), -1))
    is_mr = model.modality is Modality.MR
    # A coarse network has already taken the wider look that a second grid gives.
    looks = model.plan.both_sides, model.coarse is None
    return Task(model.networks, model.region(organ), sides, len(family), is_mr, *looks)


def shape_weight_for(cases: int) -> float:
    """Return the share of Lay's shape in the answer of networks that saw this many cases."""
    return _SHAPE_WEIGHT * max(ENOUGH_CASES - max(cases, 2), 0) / (ENOUGH_CASES - 2)


def _with_shape(model: Model, proposal: Proposal, logits: Volume) -> Array:
    """Average a network of few cases with Lay's shape, which a new look misleads less."""
    region, weight = model.region(proposal.organ), model.shape_weight
    shape = occupancy(proposal.outline, logits.grid, _SHAPE_BLUR * region.diameter_mm).array
    return 2 * _LOGIT_RANGE * (weight * shape + (1 - weight) * sigmoid(logits.array) - 0.5)


def _by_networks(model: Model, image: Volume, proposal: Proposal) -> Prediction:
    organ = proposal.organ
    views = run_networks(network_task(model, organ), image, proposal.mask, proposal.given)
    mean = views.mean(model.appearances[model.index(organ)].part_shares)
    if model.shape_weight and proposal.landmarks and not proposal.from_coarse:
        mean[0] = _with_shape(model, proposal, Volume(mean[0], views.grid))
    if model.plan.drops_specks and not proposal.given:
        remove_specks(Volume(mean[0], views.grid))
    each = tuple(Logits(view, views.grid) for view in views.logits)
    return Prediction(proposal, Logits(mean, views.grid), proposal.appearance, each)


def _fitted_appearance(
    model: Model, image: Volume, proposal: Proposal, masks: Mapping[str, Volume], search: bool
) -> Appearance:
    """Toth's fit to the image and to the level set of each structure that has a mask."""
    appearance = model.appearances[model.index(proposal.organ)]
    family, around = model.anatomy.family(proposal.organ), proposal.outline.grid
    drawn = level_sets(masks, family, appearance.neighbours, around, appearance.diameter_mm)
    inputs = {0: image} | drawn
    pose = proposal.appearance.pose
    return reconstruct(
        appearance, inputs, search_pose(appearance, inputs, pose) if search else pose
    )


def _outline_logits(proposal: Proposal) -> Volume:
    # Where two meshes overlap, the one with the better boundary gets the voxels.
    gain = _LOGIT_RANGE * float(1 + proposal.evidence[1]) / 2
    soft = smoothed(proposal.outline, 0.5 * proposal.outline.grid.spacing)
    return soft.with_array(gain * (soft.array - 0.5))


def _by_papers(
    model: Model, image: Volume, proposal: Proposal, method: Method, known: Mapping[str, Volume]
) -> Prediction:
    organ, appearance = proposal.organ, proposal.appearance
    has_parts = bool(model.anatomy.parts(organ))
    if method is Method.MLA:
        appearance = _fitted_appearance(model, image, proposal, known, search=True)
    elif has_parts:
        masks = {organ: proposal.mask, **known}
        appearance = _fitted_appearance(model, image, proposal, masks, method is Method.FULL)
    if method is Method.MLA and not proposal.given:
        grid = working_grid(model, organ, image.grid, *appearance.bounds())
        whole = Volume(-_LOGIT_RANGE * appearance.in_scan(1, grid, _FAR_OUTSIDE).array, grid)
    else:
        whole = _outline_logits(proposal)
    parts = model.appearances[model.index(organ)], appearance, image, whole.grid, whole.array > 0
    scores = [_LOGIT_RANGE / 2 * part.array for part in part_scores(*parts)] if has_parts else []
    logits = Logits.of([whole.array, *scores], whole.grid)
    return Prediction(proposal, logits, appearance, method=method)


def refine(
    model: Model, image: Volume, proposal: Proposal, method: Method, known: Mapping[str, Volume]
) -> Prediction:
    """Return the logits of one organ and its parts."""
    undecided = [name for name in model.anatomy.family(proposal.organ) if name not in known]
    if uses_networks(model, method) and undecided:
        return _by_networks(model, image, proposal)
    return _by_papers(model, image, proposal, method, known)
