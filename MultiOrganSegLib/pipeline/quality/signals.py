"""What can be measured of a result without knowing the truth.

Every signal is bounded, and is about 0 for an ordinary result. Those that are not in CONTEXT
are higher for a better one, so that a fit may only give them weights of 0 or more.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..._util.arrays import Array, sigmoid
from ...imaging.masks import sphere_diameter, surface_faces, volume_mm3
from ...model.judgement import Signals, Stages
from ...model.model import Model
from ...results.logits import Logits
from ..method import Method
from ..propose import Proposal, outline_dice
from ..refine import Prediction

CONTEXT = ("constant", "few_cases", "part", "given", "cut", "ease", "compactness")
"""Signals that say what kind of result it is, not how good."""

_LEAST_PROBABILITY = 0.02
"""Smaller probabilities are not summed, or the size of the region would count."""
_USUAL_DICE, _DICE_RANGE = 0.85, (0.05, 0.99)
_EVIDENCE_RANGE = (0.03, 1.2)
_USUAL_EDGE, _EDGE_RANGE = 0.7, (0.3, 6.0)
"""In voxels."""
_USUAL_VOXELS_PER_FACE = 2.0
_LEAST_SIZE_SPREAD = 0.12
"""Of the log diameter. A few training cases show less variety than there is."""
_USUAL_SIZES, _MOST_SIZES = 1.5, 6.0
"""In standard deviations."""
_OF_A_SCAN = (
    *("support", "boundary", "ncc", "own_dice", "edge", "views_agree"),
    *("lay_agrees", "coarse_agrees", "not_too_large", "not_too_small", "ease"),
    *("expected_in_view", "expected_at_all", "coarse_finds"),
)
_MOST_LOG_ODDS = 6.0


def stages_of(prediction: Prediction) -> Stages:
    if not prediction.views:
        return Stages.MLA if prediction.method is Method.MLA else Stages.LANDMARKS
    return Stages.NETWORKS if prediction.proposal.second is None else Stages.TWO_PROPOSERS


def _dice_odds(dice: float) -> float:
    bounded = min(max(dice, _DICE_RANGE[0]), _DICE_RANGE[1])
    return math.log(bounded / (1 - bounded) * (1 - _USUAL_DICE) / _USUAL_DICE)


def ease(mean_dice: float, cases: int) -> float:
    """Return how easy a structure was on held-out cases, trusting a few of them less."""
    return _dice_odds(mean_dice) * cases / (cases + 1)


def _measured_ease(model: Model, structure: str) -> float:
    rows = (row for row in model.about.accuracy if row.structure == structure and not row.known)
    return next((ease(row.dice, row.cases) for row in rows), 0.0)


def _probabilities(prediction: Prediction, logits: Logits) -> list[Array]:
    """Return the probability of the organ, then of each part."""
    organ = logits.organ_probability(prediction.proposal.mask, prediction.proposal.given)
    return [organ, *(organ * logits.part_shares())]


def _own_dice(probability: Array) -> float:
    """Return the Dice to expect if the probabilities were true."""
    chosen, expected = probability > 0.5, probability[probability > _LEAST_PROBABILITY].sum()
    return float(2 * probability[chosen].sum() / (expected + chosen.sum() + 1e-9))


def _faces(mask: Array) -> int:
    return int(surface_faces(mask).sum())


def edge_width(logits: Array) -> float:
    """Return the uncertainty for each voxel face on a surface: its edge's width, in voxels."""
    probability, faces = sigmoid(logits), _faces(logits > 0)
    uncertainty = (4 * probability * (1 - probability))[probability > _LEAST_PROBABILITY].sum()
    return float(uncertainty / faces) if faces else np.inf


def size_score(model: Model, organ: str, mm3: float) -> float:
    """Return how many standard deviations an organ is larger than those of training."""
    spreads = model.shapes[model.index(organ)].shape.pose_spread[3:]
    spread = max(float(spreads.mean()), _LEAST_SIZE_SPREAD)
    ratio = sphere_diameter(mm3) / model.region(organ).diameter_mm
    return float(np.clip(np.log(ratio + 1e-9) / spread, -_MOST_SIZES, _MOST_SIZES))


def _evidence(proposal: Proposal) -> dict[str, float]:
    support, boundary, ncc = np.clip(proposal.evidence, *_EVIDENCE_RANGE).tolist()
    cut = 1 - proposal.share_in_view
    return {
        "support": math.log(support),
        "boundary": math.log(boundary),
        "ncc": ncc - 1,
        "rivals_support": math.log(support / max(min(proposal.best_support, 1.0), support)),
        "cut": cut,
        # Anything fits a piece of an organ, and a thin slab has few landmarks for any.
        "cut_likeness": cut * (boundary * ncc - 1),
        "expected_in_view": min(proposal.expected_share - proposal.share_in_view, 0.0),
        "expected_at_all": min(proposal.expected_share / 0.2, 1.0) - 1,
    }


def _of_organ(model: Model, prediction: Prediction) -> dict[str, float]:
    proposal, inside = prediction.proposal, prediction.logits.inside
    signals = {"constant": 1.0, "few_cases": max(model.about.training_cases, 1) ** -0.5}
    signals |= _evidence(proposal)
    if proposal.given:
        return signals | {"given": 1.0}
    size = size_score(model, proposal.organ, volume_mm3(inside))
    signals["not_too_large"] = min(_USUAL_SIZES - size, 0.0)
    signals["not_too_small"] = min(_USUAL_SIZES + size, 0.0) * proposal.share_in_view**2
    signals["lay_agrees"] = outline_dice(inside, proposal.lay_outline) - 1
    if prediction.views:
        width = float(np.clip(edge_width(prediction.logits.array[0]), *_EDGE_RANGE))
        signals["edge"] = math.log(_USUAL_EDGE / width)
    if model.coarse and proposal.second is not None:
        usual = float(model.coarse.usual_dice[model.index(proposal.organ)])
        agreement = outline_dice(inside, proposal.coarse_outline)
        signals["coarse_agrees"] = min(agreement - usual, 0.0)
        signals["coarse_finds"] = usual * (min(agreement / 0.2, 1.0) - 1)
    return signals


def structure_signals(model: Model, prediction: Prediction) -> list[Signals]:
    """Return the signals of the organ, then of each part."""
    shared, family = _of_organ(model, prediction), model.anatomy.family(prediction.proposal.organ)
    views = [_probabilities(prediction, view) for view in prediction.views[:2]]
    rows: list[Signals] = []
    for index, probability in enumerate(_probabilities(prediction, prediction.logits)):
        mask = probability > 0.5
        fullness = (np.count_nonzero(mask) + 1) / (_faces(mask) + 6) / _USUAL_VOXELS_PER_FACE
        own = {"part": float(index > 0), "compactness": math.log(fullness)}
        own["ease"] = _measured_ease(model, family[index])
        if prediction.views:
            own["own_dice"] = _dice_odds(_own_dice(probability))
        if len(views) == 2:
            first, second = (view[index] > 0.5 for view in views)
            own["views_agree"] = -np.count_nonzero(first ^ second) / (
                first.sum() + second.sum() + 1
            )
        rows.append(shared | own)
    return rows


def scan_signals(organs: Sequence[Signals], presence: Sequence[float]) -> Signals:
    """Sum up a scan from its organs' signals, and the log odds that each is there."""

    def column(name: str) -> Array:
        return np.array([signals.get(name, 0.0) for signals in organs])

    # The surer half, since a scan may rightly hold only some of the organs.
    surest = np.argsort(presence)[::-1][: max(1, len(organs) // 2)]
    odds = np.clip(np.array(presence)[surest], -_MOST_LOG_ODDS, _MOST_LOG_ODDS)
    means = {
        name: float(np.average(column(name)[surest], weights=sigmoid(odds)))
        for name in (*_OF_A_SCAN, "constant", "few_cases", "cut")
    }
    # A network is unsure of a hard organ in the right scans too.
    means["own_dice"] -= min(means.pop("ease"), 0.0) * bool(means["own_dice"])
    means["surest_organs"] = float(odds.mean() / _MOST_LOG_ODDS - 1)
    # In a wrong or reversed scan a few organs may fit, but not all that should be in view.
    in_view = (1 + column("expected_at_all")) * (1 - column("cut")) + 1e-3
    for name in ("support", "boundary", "ncc"):
        means[f"{name}_of_all"] = float(np.average(column(name), weights=in_view))
    return means
