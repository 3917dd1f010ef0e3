"""Tells a scan that a model is not for."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..._util.memo import Memo
from ...errors import WrongScanError
from ...imaging.masks import tight, volume_mm3
from ...imaging.modality import Modality
from ...imaging.normalise import FAT_HU, Preparation, looks_like_ct, value_sample, without_padding
from ...imaging.scan import Scan
from ...imaging.tags import why_unsuited
from ...imaging.volume import Grid, Volume, view_of
from ...model.model import Model
from ...results.findings import is_cut
from ..candidates import layout_support, predictions_from
from ..method import Method
from ..prepare import Prepared
from ..propose import Proposal, propose
from ..refine import Prediction
from .contrast import DOUBTFUL, contrast_odds
from .judge import Judgement, judge, measured
from .signals import size_score

IN_DOUBT = 2.9
"""Under these log odds, that a scan suits is left to the networks, or to another model."""
_MAYBE_REVERSED, _LONE_MAYBE_REVERSED, _MAYBE_MIRRORED = 3.0, 1.5, 4.4
"""Log odds of being upright. Trying reversed scans takes time, so few right ones are below
these. One organ's evidence varies more than several's, and a mirror image fits fairly well."""
_CLEARLY_BETTER, _UPRIGHT, _SURELY_UPRIGHT = 1.5, 3.0, 4.5
_AXES = ("head to foot", "front to back", "left to right")
_OTHER_CONTRAST = "its tissue contrast suggests another sequence or part of the body"
_UNUSUAL_SIZE = 3.5
"""In standard deviations of the training organs' log diameter."""
_NOISE_ROUGHNESS = 1.5
"""Neighbours' differences have twice the variance of white noise, and far less in anatomy."""
_LABEL_LEVELS, _BYTE_LEVELS = 16, 256
"""With fewer values than the first it is a label map; with fewer than the second it may be."""
_FLAT_SHARE, _FLAT_RAISED_SHARE = 0.45, 0.7
"""In a label map, at least these shares of all voxels and of labelled ones equal a neighbour."""
_CLIPPED_SHARE = 0.002
_CT_AIR_HU = -700
"""MR that was offset or centred on zero has no air this far below its tissue."""


class Suitability(NamedTuple):
    """Log odds: that the scan suits the model, that its contrast does, and that it is upright."""

    log_odds: float
    contrast: float
    upright: float


def refusal(scan: Scan, reason: str) -> WrongScanError:
    return WrongScanError(f"{scan.name}: {reason}", option="force")


def _is_noise(volume: Volume) -> bool:
    middle = volume.array[len(volume.array) // 2].astype(np.float32)
    middle = np.minimum(middle, np.percentile(middle, 99))
    return bool(np.diff(middle).var() > _NOISE_ROUGHNESS * middle.var())


def value_problem(volume: Volume, preparation: Preparation) -> str | None:
    """Return why a scan's values do not suit a model, if they do not."""
    wanted = preparation.modality
    values = value_sample(volume.array)
    levels = len(np.unique(values))
    equal_neighbours = np.mean(values[1:] == values[:-1])
    flat = levels < _BYTE_LEVELS and equal_neighbours > _FLAT_SHARE
    if levels < _LABEL_LEVELS or (flat and _is_patchwork(volume)):
        return f"this looks like a label map, not {wanted}"
    if _is_noise(volume):
        return f"this looks like noise, not {wanted}"
    low, high = np.percentile(values, [0.05, 99.95]).tolist()
    if wanted is Modality.MR:
        # CT that was cut to a window has no air that dark, but all its bone is at the top.
        ct = (low < _CT_AIR_HU or np.mean(values >= high) > _CLIPPED_SHARE) and looks_like_ct(
            values
        )
        return "its values look like CT, and the model needs MR" if ct else None
    usual_low, usual_high = preparation.value_range.tolist()
    if usual_low < FAT_HU:
        if not looks_like_ct(values):
            return (
                f"its values ({low:g} to {high:g}) are not Hounsfield units, and the model needs CT"
            )
    elif max(abs(low - usual_low), abs(high - usual_high)) > 0.5 * (usual_high - usual_low):
        return (
            f"its values ({low:g} to {high:g}) are not on the scale of the CT that the model "
            f"was trained on ({usual_low:g} to {usual_high:g})"
        )
    return None


def _is_patchwork(volume: Volume) -> bool:
    """Tell whether even the voxels above the background mostly equal their neighbours."""
    middle = volume.array[:: max(1, len(volume.array) // 8)]
    raised = middle[:, :, 1:] > middle.min()
    return bool((np.diff(middle) == 0)[raised].sum() > _FLAT_RAISED_SHARE * raised.sum())


def check_values(model: Model, scan: Scan) -> None:
    """Refuse a scan whose tags or values do not suit the model."""
    values = without_padding(view_of(scan.image))
    tagged = why_unsuited(scan, model.modality, model.plan.sequence, model.body_regions)
    if problem := tagged or value_problem(values, model.plan.preparation):
        raise refusal(scan, problem)


def _judged(
    model: Model, image: Volume, proposals: Mapping[str, Proposal], method: Method, once: Memo
) -> Judgement:
    return judge(model, measured(model, predictions_from(model, image, proposals, method, once)))


def _papers_of(method: Method) -> Method:
    return Method.LANDMARKS if method is Method.FULL else method


def _doubted_axes(model: Model, upright: float, organs: int) -> list[int]:
    """Return the axes that may be reversed. Each costs a whole search to try."""
    limits = {1: _MAYBE_REVERSED, 0: _MAYBE_REVERSED, 2: _MAYBE_MIRRORED}
    # A symmetric anatomy was trained to fit as well in a mirror.
    axes = (1, 0) if model.plan.mirror_partners else (1, 0, 2)
    return [
        axis for axis in axes if upright < (limits[axis] if organs > 1 else _LONE_MAYBE_REVERSED)
    ]


def _reversed_axis(
    model: Model,
    image: Volume,
    proposals: Mapping[str, Proposal],
    method: Method,
    axes: list[int],
    once: Memo,
) -> str | None:
    """Return the direction in which the scan, turned over, would fit far better, if any."""
    upright = _judged(model, image, proposals, method, once).upright
    least, best = max(upright + _CLEARLY_BETTER, _UPRIGHT), None
    support = layout_support(model, image, once)
    for axis in axes:
        turned, afresh = image.with_array(np.flip(image.array, axis).copy()), Memo()
        # The coarse network rules most turns out, in a tenth of the time of Lay's search.
        if support and layout_support(model, turned, afresh) < support:
            continue
        odds = _judged(model, turned, propose(model, turned, method), method, afresh).upright
        if odds > least:
            best, least = _AXES[axis], odds
            if odds > _SURELY_UPRIGHT:
                break
    return best


def _contrast(model: Model, image: Volume, judgement: Judgement) -> float:
    return contrast_odds(model, image, {o: p.logits.inside for o, p in judgement.present.items()})


def _size_notes(model: Model, present: Mapping[str, Prediction], scan: Grid) -> list[str]:
    notes = []
    for organ, prediction in present.items():
        mask = tight(prediction.logits.inside)
        score = size_score(model, organ, volume_mm3(mask))
        if score > _UNUSUAL_SIZE or (score < -_UNUSUAL_SIZE and not is_cut(mask, scan)):
            notes.append(
                f"{organ} is far {'larger' if score > 0 else 'smaller'} than is usual in the "
                "training scans: check it, and the file's voxel size."
            )
    return notes


def suitability_of(
    model: Model,
    image: Volume,
    proposals: Mapping[str, Proposal],
    judgement: Judgement,
    method: Method,
    once: Memo,
) -> Suitability:
    """Weigh a run's evidence. Where it is doubtful, the other kind of method has a say."""
    anatomy, upright = judgement.suitability, judgement.upright
    papers, contrast = _papers_of(method), _contrast(model, image, judgement)
    if model.networks and method is papers and (anatomy < IN_DOUBT or contrast < DOUBTFUL):
        second = _judged(model, image, proposals, Method.FULL, once)
        anatomy, upright = second.suitability, second.upright
        contrast = _contrast(model, image, second) if second.present else contrast
    elif model.networks and anatomy < 0:
        # A briefly trained network is unsure of right scans too, so sure landmarks overrule it.
        anatomy = _judged(model, image, proposals, papers, once).suitability - IN_DOUBT
    return Suitability(min(anatomy, contrast) if judgement.present else -np.inf, contrast, upright)


def check_anatomy(
    model: Model,
    prepared: Prepared,
    proposals: Mapping[str, Proposal],
    judgement: Judgement,
    suitability: Suitability,
    method: Method,
    force: bool,
    once: Memo,
) -> tuple[str, ...]:
    """Refuse, unless forced, a scan that does not suit the model. Return notes on what is odd."""
    image, (log_odds, contrast, upright) = prepared.image, suitability
    doubted, papers = _doubted_axes(model, upright, len(proposals)), _papers_of(method)
    axis = _reversed_axis(model, image, proposals, papers, doubted, once) if doubted else None
    if not force and log_odds < 0:
        reason = f"it does not look like the scans that {model.about.name} was trained on"
        hint = f": {_OTHER_CONTRAST}" if contrast < 0 else ""
        if axis:
            hint = f", but would if turned {axis}: check the file's orientation"
        raise refusal(prepared.scan, reason + hint)
    notes = _size_notes(model, judgement.present, image.grid)
    if contrast < DOUBTFUL and not axis:
        notes.append(
            f"Check that this is the right scan for {model.about.name}: {_OTHER_CONTRAST}."
        )
    if axis:
        notes.append(
            f"The anatomy is implausible: it fits better turned {axis}. "
            "Check the file's orientation; nothing was flipped."
        )
    return tuple(notes)
