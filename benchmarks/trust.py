"""How often a scan is wrongly refused or accepted, and whether its storage changes the result."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, cycle

import numpy as np
import SimpleITK as sitk

import MultiOrganSegLib as mos
from MultiOrganSegLib.pipeline.quality.contrast import DOUBTFUL, least_odds
from MultiOrganSegLib.training.contrast import Observed, fitted_check, observed_in
from MultiOrganSegLib.training.contrast_examples import Simulator
from MultiOrganSegLib.training.train import held_out
from support.images import array, like, onto, overlap
from support.storage_changes import CHANGES

from .sequences import ORGAN, t2_examples, wrong_patients
from .splits import DATA, HEADNECK, PROSTATE, STUDIES, run_chosen


def _refused(image: sitk.Image, model: mos.Model) -> bool:
    try:
        mos.segment(image, model, suggest=False)
    except mos.WrongScanError:
        return True
    return False


def _wrong_scans(study) -> Iterator[tuple[str, sitk.Image]]:
    rng = np.random.default_rng(0)
    for other in (other for other in STUDIES if other is not study):
        for entry in other.cohort.entries[1 :: len(other.cohort.entries) // 4]:
            yield other.name, entry.read_scan().image
    for path in sorted(DATA.glob("not_t2/*"))[:: 1 if study is PROSTATE else 5]:
        yield "not T2", sitk.ReadImage(path)
    entry = study.cohort.entries[0]
    scan = entry.read_scan().image
    yield "label map", sitk.ReadImage(entry.label)
    noise = like(scan, rng.rayleigh(100, array(scan).shape))
    yield "noise", noise
    yield "noise", sitk.SmoothingRecursiveGaussian(noise, 4)
    if study.cohort.modality == mos.Modality.CT:
        yield "CT as 0 to 255", sitk.IntensityWindowing(scan, -1000, 1000, 0, 255)


def shipped_refusal() -> None:
    """Each shipped model on every second scan of its own cohort, and on wrong ones."""
    for study in STUDIES:
        model, entries = mos.load_model(study.name), study.cohort.entries
        own = [entries[i] for i in held_out(study.cohort, 0.2, 0)] if study is HEADNECK else entries
        right = [_refused(entry.read_scan().image, model) for entry in own[::2]]
        wrong = [(kind, _refused(image, model)) for kind, image in _wrong_scans(study)]
        accepted = Counter(kind for kind, refused in wrong if not refused)
        print(
            f"{study.name}: {sum(right)} of {len(right)} right scans refused; "
            f"{accepted.total()} of {len(wrong)} wrong ones accepted {dict(accepted)}",
            flush=True,
        )


def sequences() -> None:
    """The contrast check alone. Each fold leaves out one site's T2 and some wrong patients."""
    model = mos.load_model(PROSTATE.name)
    simulator = Simulator(model, ORGAN, np.random.default_rng(0))
    sites: dict[str, list[list[Observed]]] = {}
    for site, example in t2_examples(model):
        sites.setdefault(site, []).append([*observed_in(simulator, example)])
    folds = list(sites.values())
    for fold, images in zip(cycle(folds), wrong_patients(model)):
        fold += [[*observed_in(simulator, one, kind)] for kind, one in images.items()]
    odds: dict[tuple[str, bool], list[float]] = {}
    for fold in folds:
        check = fitted_check(ORGAN, chain(*(other for other in folds if other is not fold)))
        for one in chain(*fold):
            odds.setdefault((one.kind, one.as_scanned), []).append(least_odds(check, one.around))
    for (kind, as_scanned), values in sorted(odds.items()):
        refused, doubted = (sum(value < limit for value in values) for limit in (0, DOUBTFUL))
        print(
            f"{kind}, {'as scanned' if as_scanned else 'varied'}: {refused} of {len(values)} "
            f"refused, {doubted - refused} warned of; "
            f"log odds {min(values):.1f} to {max(values):.1f}"
        )


def invariance() -> None:
    """Dice of the gland against the clean run, on the held-out scans."""
    model, tests = PROSTATE.hold_out()
    scores = {change.__name__: [] for change in CHANGES}
    for index in tests:
        scan = PROSTATE.cohort.entries[index].read_scan().image
        clean = array(mos.segment(scan, model).labels) > 0
        for change in CHANGES:
            changed = change(scan, clean, np.random.default_rng(index))
            found = onto(mos.segment(changed, model).labels, scan) > 0
            scores[change.__name__].append(overlap(found, clean))
    for name, values in scores.items():
        print(f"{name}: mean {np.mean(values):.3f}, worst {np.min(values):.3f}")


if __name__ == "__main__":
    run_chosen(__doc__, shipped_refusal, sequences, invariance)
