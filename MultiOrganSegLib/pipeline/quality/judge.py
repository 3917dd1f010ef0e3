"""The fourth stage: which candidate is each organ, if any, and what Dice to expect of it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..._util.threads import thread_map
from ...imaging.masks import occupancy
from ...imaging.volume import Volume
from ...model.judgement import Judge, Signals, Stages, estimate, log_odds
from ...model.model import Model
from ..refine import Prediction
from .confidence import confidence_of, expected_dice, judge_for
from .signals import scan_signals, stages_of, structure_signals

FOUND_DICE = 0.25
"""A candidate with more Dice than this is its organ."""
_COVERED = 0.5
"""An answer with this share inside a surer organ's is that organ, found twice."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """One answer for one organ, and what can be measured of it."""

    prediction: Prediction
    signals: Sequence[Signals]
    """Of the organ, then of each part."""


@dataclass(frozen=True, eq=False)
class Judgement:
    present: dict[str, Prediction]
    """The chosen answer for each organ that is in the scan."""
    confidence: dict[str, float]
    """For each of those, and each of their parts."""
    suitability: float
    upright: float
    """Log odds: that the scan suits the model, and that none of its axes is reversed."""


def measured(model: Model, predictions: Iterable[Prediction]) -> dict[str, list[Candidate]]:
    """Return each organ's candidates."""
    candidates: dict[str, list[Candidate]] = {}
    for one in thread_map(lambda p: Candidate(p, structure_signals(model, p)), predictions):
        candidates.setdefault(one.prediction.proposal.organ, []).append(one)
    return candidates


def worth(judge: Judge, signals: Signals) -> float:
    """Return the one score that chooses among an organ's candidates, from any proposer."""
    return estimate(judge.presence, signals) * expected_dice(judge, signals)


def signals_of_scan(judge: Judge, organs: Sequence[Sequence[Signals]]) -> Signals:
    """Sum up a scan, given the signals of each organ's candidates."""
    best = [max(options, key=lambda signals: worth(judge, signals)) for options in organs]
    return scan_signals(best, [log_odds(judge.presence, signals) for signals in best])


def _answer(prediction: Prediction) -> Volume:
    return prediction.proposal.mask if prediction.proposal.given else prediction.logits.inside


def _duplicates(prediction: Prediction, surer: Prediction) -> bool:
    # The coarse network gives a voxel to one organ, so its two are two, even if one spills over.
    if prediction.proposal.from_coarse and surer.proposal.from_coarse:
        return False
    mask, rival = _answer(prediction), _answer(surer)
    apart = (mask.grid.low > rival.grid.high) | (rival.grid.low > mask.grid.high)
    return not apart.any() and occupancy(rival, mask.grid).array[mask.array].mean() > _COVERED


def judge(
    model: Model, candidates: Mapping[str, Sequence[Candidate]], certain: Collection[str] = ()
) -> Judgement:
    """Choose among the candidates. The user vouches for the certain organs."""

    def judge_of(candidate: Candidate) -> Judge:
        return judge_for(model, stages_of(candidate.prediction))

    def presence(candidate: Candidate) -> float:
        if candidate.prediction.proposal.organ in certain:
            return np.inf
        own, signals = judge_of(candidate), candidate.signals[0]
        # Two proposers seldom both come up empty, even for an organ that is out of view.
        proposed_twice = stages_of(candidate.prediction) is Stages.TWO_PROPOSERS
        hopeless = proposed_twice and expected_dice(own, signals) <= FOUND_DICE
        empty = not candidate.prediction.logits.inside.array.any()
        return -np.inf if empty or hopeless else log_odds(own.presence, signals)

    def rank(candidate: Candidate) -> tuple[bool, float]:
        vouched = candidate.prediction.proposal.organ in certain
        return vouched, worth(judge_of(candidate), candidate.signals[0])

    chosen: dict[str, Candidate] = {}
    everyone = (one for options in candidates.values() for one in options if presence(one) > 0)
    # An organ whose best candidate is another organ's may still have its second best.
    for one in sorted(everyone, key=rank, reverse=True):
        organ = one.prediction.proposal.organ
        taken = (_duplicates(one.prediction, other.prediction) for other in chosen.values())
        if organ not in chosen and (organ in certain or not any(taken)):
            chosen[organ] = one
    present = {organ: chosen[organ] for organ in model.anatomy.organs if organ in chosen}
    confidence = {
        name: confidence_of(model, one.prediction, signals)
        for organ, one in present.items()
        for name, signals in zip(model.anatomy.family(organ), one.signals, strict=True)
    }
    suitability = upright = -np.inf
    if candidates:
        whole = judge_for(model, stages_of_scan(candidates))
        organs = [[one.signals[0] for one in options] for options in candidates.values()]
        signals = signals_of_scan(whole, organs)
        suitability, upright = (
            log_odds(whole.suitability, signals),
            log_odds(whole.upright, signals),
        )
    predictions = {organ: one.prediction for organ, one in present.items()}
    return Judgement(predictions, confidence, suitability, upright)


def stages_of_scan(candidates: Mapping[str, Sequence[Candidate]]) -> Stages:
    """Return the most stages that any organ went through. One that was given skips some."""
    used = {stages_of(options[0].prediction) for options in candidates.values()}
    return max(used, key=list(Stages).index)
