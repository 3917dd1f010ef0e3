"""Finds the shipped model that suits a scan: for "auto", and to name it in a refusal."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np

from ...errors import InputError, WrongScanError
from ...imaging.modality import Modality
from ...imaging.normalise import modality_by_values
from ...imaging.scan import Scan
from ...imaging.volume import view_of
from ...io.scans import rereadable
from ...model.model import Model
from ...model.shipped import shipped_models
from ...model.storage import load_model
from ..prepare import scan_for
from ..stages import Stages
from .refusal import IN_DOUBT

_loaded = cache(load_model)


def all_shipped() -> list[Model]:
    """Return the shipped models, which a process loads once."""
    return [_loaded(path) for path in shipped_models().values()]


def _modality_of(scan: Scan) -> str:
    return scan.modality or modality_by_values(view_of(scan.image))


def _unlikeness(stages: Stages) -> tuple[bool, bool, float]:
    """Order the trials, so that the first is mostly the last. This rules no model out."""
    scan, model = stages.scan, stages.model
    ratios = view_of(scan.image).grid.spacing / model.plan.regions[0].native_spacing
    is_named = any(region in scan.body_part for region in model.body_regions)
    return _modality_of(scan) != model.modality, not is_named, float(np.abs(np.log(ratios)).sum())


def _trials(
    source: object, series: str | int | None, models: Iterable[Model]
) -> tuple[list[Stages], list[InputError]]:
    """Return the stages of each model that can read the scan, and why the others cannot."""
    source, trials = rereadable(source), []
    unread: list[InputError] = []
    for model in models:
        try:
            trials.append(Stages(scan_for(source, model, series), model))
        except InputError as error:
            unread.append(error)
    return sorted(trials, key=_unlikeness), unread


def _most_suited(trials: Iterable[Stages]) -> Stages | None:
    """Try models until one clearly suits. Tags and values turn most down before any stage runs."""
    best, highest = None, 0.0
    for stages in trials:
        with suppress(WrongScanError):
            if (odds := stages.suitability()) >= highest:
                best, highest = stages, odds
        if highest >= IN_DOUBT:
            break
    return best


def chosen_for(source: object, series: str | int | None) -> Stages:
    """Return the stages of the shipped model that suits a scan best, with their work done."""
    trials, unread = _trials(source, series, all_shipped())
    if best := _most_suited(trials):
        return best
    # A study may hold the right series among several, of which the user must name one.
    for problem in unread:
        if not isinstance(problem, WrongScanError):
            raise problem
    if not trials:
        raise unread[0] if unread else WrongScanError("no model is shipped", "model")
    name, nearest = trials[0].scan.name, trials[0].model.about.name
    reason = str(trials[0].refusal()).removeprefix(f"{name}: ")
    raise WrongScanError(f"{name}: no shipped model suits it; for {nearest}, {reason}", "model")


@contextmanager
def naming_the_model(source: object, series: str | int | None, model: Model) -> Iterator[None]:
    """Add to a refusal the shipped model that would accept the scan, if any."""
    try:
        yield
    except WrongScanError as error:
        others = [other for other in all_shipped() if other.about.name != model.about.name]
        advice = ""
        with suppress(InputError):
            if best := _most_suited(_trials(source, series, others)[0]):
                advice = f"{best.model.about.name} suits it"
        # Forcing a scan of another modality would give nonsense, so that is not offered.
        if not advice and isinstance(source, Scan) and _is_surely_not(source, model):
            advice = "no shipped model suits it"
        if not advice:
            raise
        raise WrongScanError(f"{error} ({advice})", option="model") from None


def _is_surely_not(scan: Scan, model: Model) -> bool:
    """Values that are not Hounsfield units may still be a CT's, on another scale."""
    modality = _modality_of(scan)
    return modality != model.modality and (bool(scan.modality) or modality == Modality.CT)
