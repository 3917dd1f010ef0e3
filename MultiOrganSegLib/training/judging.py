"""Fits the judges: small logistic models, drawn towards a prior."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from .._util.arrays import Float64, sigmoid
from ..model.judgement import Judge, Signals, Weights, log_odds
from ..model.model import Model
from ..pipeline.quality.confidence import judge_for
from ..pipeline.quality.judge import FOUND_DICE, signals_of_scan
from ..pipeline.quality.signals import CONTEXT, ease
from .trials import Answer, Observation

AS_SCANNED = "as_scanned"
"""The change of a trial that has none."""
_ELSEWHERE = 0.05
"""A candidate with less Dice than this is not its organ."""
_WORTH_KEEPING = 0.5
_DOUBTING_COST, _ORDINARY_SCAN_COST, _ORDINARY_ORGAN_COST = 3.0, 4.0, 10.0
"""Dropping a real organ or doubting a right scan is worse than the reverse; in an ordinary scan,
which is what users mostly bring, it is much worse."""
_CHANGED_SHARE = 0.4
"""What the Dice of a changed scan counts for."""
_SMALL_GAP = 0.05
"""Gaps between confidence and Dice count in proportion, except those smaller than this."""
_GAP_SCALE = 0.08
"""The usual gap, which puts that loss on the scale of a log likelihood."""

_PULL = 15.0
"""Towards the prior judges, which have seen a hundred times as many trials as `train` makes."""
_SCAN_MARGIN, _ORGAN_MARGIN = 1.0, 0.2
"""In log odds."""

type _Bounds = tuple[float, float]
_ANY: _Bounds = (-np.inf, np.inf)
_NOT_NEGATIVE: _Bounds = (0, np.inf)
_DICE_SIGNS: dict[str, _Bounds] = {"few_cases": (-np.inf, 0), "ease": _NOT_NEGATIVE}
"""Having learned from few cases excuses weak evidence, but never promises a better Dice."""

type Example = tuple[Signals, float, float]
"""Signals, the right answer, and how much it counts."""


def _fitted(examples: Sequence[Example], prior: Weights, pull: float, is_dice: bool) -> Weights:
    from scipy.optimize import minimize

    if not examples:
        return prior
    names = sorted({*prior, *(name for signals, _, _ in examples for name in signals)})
    table = np.array([[signals.get(name, 0.0) for name in names] for signals, _, _ in examples])
    wanted, counts = np.array([example[1:] for example in examples]).T
    start = np.array([prior.get(name, 0.0) for name in names])

    def loss(weights: Float64) -> tuple[float, Float64]:
        odds, drift = table @ weights, weights - start
        answers = sigmoid(odds)
        if is_dice:
            gaps = np.hypot(answers - wanted, _SMALL_GAP)
            losses = gaps / _GAP_SCALE
            slopes = (answers - wanted) / gaps * answers * (1 - answers) / _GAP_SCALE
        else:
            losses, slopes = np.logaddexp(0, odds) - wanted * odds, answers - wanted
        total = counts @ losses + pull * drift @ drift / 2
        return float(total), table.T @ (counts * slopes) + pull * drift

    signs = dict.fromkeys(CONTEXT, _ANY) | (_DICE_SIGNS if is_dice else {})
    bounds = [signs.get(name, _NOT_NEGATIVE) for name in names]
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return {name: round(float(w), 3) for name, w in zip(names, best, strict=True) if round(w, 3)}


def _cost(observed: Observation, truth: bool, ordinary: float) -> float:
    if not truth:
        return 1.0
    return ordinary if observed.change == AS_SCANNED else _DOUBTING_COST


def presence_examples(observed: Observation, found: float = FOUND_DICE) -> Iterator[Example]:
    for organ, answers in observed.answers.items():
        for answer in answers:
            dice = 0.0 if organ in observed.absent else answer.dice.get(organ)
            if dice is not None and not _ELSEWHERE <= dice <= found:
                there = dice > found
                # Across a few models, compactness would only tell which of them it is. And an
                # organ that disease has enlarged is still there.
                signals = {**answer.signals[organ], "compactness": 0.0, "not_too_large": 0.0}
                yield signals, float(there), _cost(observed, there, _ORDINARY_ORGAN_COST)


def dice_examples(observed: Observation) -> Iterator[Example]:
    answers = [answer for some in observed.answers.values() for answer in some]
    count = 1.0 if observed.change == AS_SCANNED else _CHANGED_SHARE
    for answer in (*answers, *observed.with_organ_given) if observed.unseen else ():
        for name, dice in answer.dice.items():
            yield answer.signals[name], dice, count


def scan_examples(judge: Judge, observed: Observation, truth: str) -> Iterator[Example]:
    if truth in observed.scan_truths:
        organs = [[one.signals[o] for one in some] for o, some in observed.answers.items()]
        right = observed.scan_truths[truth]
        yield (
            signals_of_scan(judge, organs),
            float(right),
            _cost(observed, right, _ORDINARY_SCAN_COST),
        )


def fitted_judge(observed: Sequence[Observation], prior: Judge, pull: float) -> Judge:
    """Fit one judge. Each weight's distance from the prior's costs half its square times pull."""
    presence = [example for one in observed for example in presence_examples(one)]
    dice = [example for one in observed for example in dice_examples(one)]
    judge = replace(
        prior,
        presence=_fitted(presence, prior.presence, pull, is_dice=False),
        dice=_fitted(dice, prior.dice, pull, is_dice=True),
    )

    judge = keeping_organs(judge, observed)

    def of_scans(truth: str, weights: Weights) -> Weights:
        examples = [example for one in observed for example in scan_examples(judge, one, truth)]
        return _fitted(examples, weights, pull, is_dice=False)

    suitability = of_scans("suitability", prior.suitability)
    return replace(judge, suitability=suitability, upright=of_scans("upright", prior.upright))


def _lenient(weights: Weights, examples: Iterable[Example], margin: float) -> Weights:
    odds = (log_odds(weights, signals) for signals, truth, _ in examples if truth)
    shortfall = max(margin - min(odds, default=margin), 0.0)
    return weights | {"constant": round(weights.get("constant", 0.0) + shortfall, 3)}


def keeping_organs(judge: Judge, observed: Sequence[Observation]) -> Judge:
    """Return the judge, made just lenient enough to keep ordinary scans' well-found organs."""
    own = (one for one in observed if one.change == AS_SCANNED)
    organs = (example for one in own for example in presence_examples(one, _WORTH_KEEPING))
    return replace(judge, presence=_lenient(judge.presence, organs, _ORGAN_MARGIN))


def accepting(judge: Judge, observed: Sequence[Observation]) -> Judge:
    """Return the judge, made just lenient enough to accept the user's own scans with a margin."""
    own = [one for one in observed if one.change == AS_SCANNED]
    scans = (example for one in own for example in scan_examples(judge, one, "suitability"))
    return replace(judge, suitability=_lenient(judge.suitability, scans, _SCAN_MARGIN))


def with_fitted_judges(model: Model, observed: Sequence[Observation]) -> Model:
    """Fit a judge for each set of stages that was observed, from the model's or the prior."""
    judges = {}
    for stages in dict.fromkeys(one.stages for one in observed):
        own = [one for one in observed if one.stages is stages]
        judges[str(stages)] = accepting(fitted_judge(own, judge_for(model, stages), _PULL), own)
    return replace(model, judges=judges)


def presence_text(judge: Judge, observed: Sequence[Observation]) -> str:
    """Say how a judge does on its own trials, with the first method that was observed."""
    fullest = [one for one in observed if one.stages is observed[0].stages]
    invented = [
        any(log_odds(judge.presence, answer.signals[organ]) > 0 for answer in answers)
        for one in fullest
        for organ, answers in one.answers.items()
        if organ in one.absent
    ]
    return (
        f"Fitted the judges on {len(fullest)} trials of the held-out scans. In those, "
        f"{sum(invented)} of {len(invented)} organs that were cut off or painted out are invented"
    )


def with_others_ease(observed: Sequence[Observation]) -> list[Observation]:
    """Give each case's structures the ease that they had on the other cases.

    A new scan's ease also comes from other scans, so a judge must not learn from its own.
    """
    fullest = observed[0].stages if observed else None
    dices: dict[str, dict[str, float]] = defaultdict(dict)
    for one in (one for one in observed if (one.change, one.stages) == (AS_SCANNED, fullest)):
        for name, dice in (
            pair for some in one.answers.values() for a in some for pair in a.dice.items()
        ):
            dices[name][one.case] = max(dice, dices[name].get(one.case, 0.0))

    def eased(answer: Answer, case: str) -> Answer:
        signals: dict[str, Mapping[str, float]] = {}
        for name, own in answer.signals.items():
            others = [dice for other, dice in dices[name].items() if other != case]
            signals[name] = {**own, "ease": ease(float(np.mean(others or [0.0])), len(others))}
        return replace(answer, signals=signals)

    return [
        replace(
            one,
            answers={o: [eased(a, one.case) for a in some] for o, some in one.answers.items()},
            with_organ_given=[eased(answer, one.case) for answer in one.with_organ_given],
        )
        for one in observed
    ]
