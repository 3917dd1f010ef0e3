"""Gathers each organ's candidates from both proposers, and refines those that differ."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from .._util.arrays import Bool, sigmoid
from .._util.memo import Memo
from .._util.threads import thread_map
from ..imaging.masks import SMALLEST_PIECE, main_pieces, tight
from ..imaging.volume import Volume
from ..landmarks.detection import require_workable
from ..landmarks.estimate import Estimate
from ..model.model import Model
from ..network.coarse import CoarseNetwork, coarse_odds
from ..results.findings import is_cut
from .constellation import LEAST_ORGANS, Constellation, in_constellation
from .method import Method
from .propose import Proposal, outline_dice, propose, propose_given, relative_size
from .refine import Prediction, refine, uses_networks

_SAME_PLACE = 0.4
"""Two shapes with less Dice than this lie on different things."""
_SAME_ANSWER = 0.75
"""From a shape with this Dice against an answer, the networks would give that answer again."""

type Candidates = dict[str, list[Proposal]]
"""For each organ, the likeliest first. An organ that no proposer puts in view has none."""


class _CoarseShape(NamedTuple):
    """What the coarse network says of one organ."""

    probability: Volume
    mask: Volume
    """Empty if it proposes nothing."""


def _coarse_view(
    model: Model, coarse: CoarseNetwork, image: Volume
) -> tuple[list[Volume], Constellation]:
    require_workable(image.grid, coarse.spacing)
    odds = coarse_odds(coarse, image, len(model.anatomy.organs))
    return odds, in_constellation(model, odds, coarse.usual_dice)


def _coarse_shapes(
    model: Model, coarse: CoarseNetwork, image: Volume, once: Memo
) -> list[_CoarseShape]:
    def shape(odds: Volume, placed: Bool, usual_dice: float) -> _CoarseShape:
        inside = main_pieces(placed, SMALLEST_PIECE)
        probability = odds.with_array(sigmoid(odds.array) * (inside | (odds.array <= 0)))
        mask = tight(odds.with_array(inside & (usual_dice >= coarse.USEFUL_DICE)))
        return _CoarseShape(probability, mask)

    odds, constellation = once(_coarse_view, (), model, coarse, image)
    organs = zip(odds, constellation.kept, coarse.usual_dice, strict=True)
    return list(thread_map(lambda organ: shape(*organ), organs))


def _coarse(model: Model, image: Volume, method: Method, once: Memo) -> dict[str, _CoarseShape]:
    """Return each organ's shape, if the method and the model have a coarse network."""
    if not (model.coarse and uses_networks(model, method)):
        return {}
    shapes = once(_coarse_shapes, (), model, model.coarse, image, once)
    return dict(zip(model.anatomy.organs, shapes, strict=True))


def _coarse_leads(model: Model) -> bool:
    return bool(model.coarse and model.coarse.usual_dice.max() >= model.coarse.GOOD_DICE)


def layout_support(model: Model, image: Volume, once: Memo) -> float:
    """Return how well the organs lie as they should, or 0 if no coarse network can tell."""
    if not _coarse_leads(model) or len(model.anatomy.organs) < LEAST_ORGANS:
        return 0.0
    return once(_coarse_view, (), model, model.coarse, image)[1].support


def lay_proposals(
    model: Model, image: Volume, method: Method, once: Memo, estimate: Estimate = Estimate.PEAK
) -> dict[str, Proposal]:
    """Return Lay's proposals. A coarse network that leads tells where to detect the landmarks."""
    shapes = _coarse(model, image, method, once) if _coarse_leads(model) else {}
    guide = {organ: shape.mask for organ, shape in shapes.items() if shape.mask.array.size}
    key = (method is Method.MLA, bool(guide), estimate)
    return once(propose, key, model, image, method, estimate, guide)


def _both(model: Model, image: Volume, lay: Proposal, shape: _CoarseShape) -> list[Proposal]:
    (probability, mask), share = shape, 1.0
    proposals = [replace(lay, second=probability)]
    if not mask.array.size:
        return proposals
    if is_cut(mask, image.grid):
        share = min(relative_size(model, lay.organ, mask) ** 3, 1.0)
    coarse = replace(lay, outline=probability, mask=mask, second=lay.outline, from_coarse=True)
    if outline_dice(mask, lay.outline) < _SAME_PLACE:
        # Lay's landmarks and Toth's reconstruction lie elsewhere.
        appearance = propose_given(model, lay.organ, image, mask).appearance
        coarse = replace(coarse, appearance=appearance, landmarks={})
    both = [replace(coarse, share_in_view=share), *proposals]
    # A lone organ has no neighbour to pass for, and Lay's shape of it is the finer one.
    return both if _coarse_leads(model) and len(model.anatomy.organs) > 1 else both[::-1]


def gather(
    model: Model, image: Volume, proposals: Mapping[str, Proposal], method: Method, once: Memo
) -> Candidates:
    """Add the coarse network's proposals to Lay's, if the method and the model have one."""
    options = {organ: [proposal] for organ, proposal in proposals.items()}
    sought = [organ for organ, proposal in proposals.items() if not proposal.given]
    if sought and (shapes := _coarse(model, image, method, once)):

        def both(organ: str) -> list[Proposal]:
            return once(_both, proposals[organ], model, image, proposals[organ], shapes[organ])

        options |= zip(sought, thread_map(both, sought), strict=True)
    in_view = {o: [one for one in some if one.mask.array.size] for o, some in options.items()}
    return {organ: some for organ, some in in_view.items() if some}


def refined(
    candidates: Candidates, refine_one: Callable[[Proposal], Prediction]
) -> Iterator[list[Prediction]]:
    """Yield each organ's answers: one for each candidate that differs from the earlier answers."""

    def answers(proposals: list[Proposal]) -> list[Prediction]:
        found: list[Prediction] = []
        for proposal in proposals:
            if all(
                outline_dice(one.logits.inside, proposal.outline) < _SAME_ANSWER for one in found
            ):
                found.append(refine_one(proposal))
        return found

    return thread_map(answers, candidates.values())


def predictions_from(
    model: Model, image: Volume, proposals: Mapping[str, Proposal], method: Method, once: Memo
) -> list[Prediction]:
    """Return every answer that an automatic run would choose among."""
    candidates = gather(model, image, proposals, method, once)
    answers = refined(candidates, lambda proposal: refine(model, image, proposal, method, {}))
    return [prediction for organ in answers for prediction in organ]
