"""Accuracy of each method on scans that no stage was trained on."""

import time
from collections.abc import Iterable, Sequence

import numpy as np

import MultiOrganSegLib as mos
from MultiOrganSegLib.evaluation.experiments import score_cases
from MultiOrganSegLib.evaluation.scoring import Row
from MultiOrganSegLib.evaluation.summary import summary_text
from MultiOrganSegLib.imaging.masks import dice, placed
from MultiOrganSegLib.imaging.volume import view_of
from MultiOrganSegLib.landmarks.detection import detect
from MultiOrganSegLib.parallel import using_threads
from MultiOrganSegLib.pipeline.organs import locate
from MultiOrganSegLib.shapes.correspondence import Template

from .splits import ABDOMEN, HEADNECK, PROSTATE, Study, Trial, run_chosen


def scored(study: Study, trials: Iterable[Trial], method: str) -> list[Row]:
    known = ["prostate"] if study is PROSTATE else []
    settings = mos.Settings(method=method)
    return [
        row for m, tests in trials for row in score_cases(m, study.cohort, tests, settings, known)
    ]


def _show(
    study: Study, trials: Sequence[Trial], methods: Sequence[str] = ("mla", "landmarks", "full")
) -> None:
    for method in methods:
        print(f"--method {method}\n{summary_text(scored(study, trials, method))}", flush=True)


def prostate() -> None:
    _show(PROSTATE, PROSTATE.trials())


def new_site() -> None:
    _show(PROSTATE, [PROSTATE.without_site("BIDMC")])


def abdomen() -> None:
    folds = list(ABDOMEN.cross_validation("landmarks"))
    print("Cross-validated:")
    _show(ABDOMEN, folds, ["mla", "landmarks"])
    _cut_above_kidneys(folds, "landmarks")
    print("One hold-out:")
    _show(ABDOMEN, ABDOMEN.trials(), ["landmarks", "full"])
    _cut_above_kidneys(ABDOMEN.trials(), "full")


def headneck() -> None:
    _show(HEADNECK, HEADNECK.trials())


def _cut_above_kidneys(trials: Sequence[Trial], method: str) -> None:
    livers, invented = [], 0
    for model, tests in trials:
        for index in tests:
            survey, scan = ABDOMEN.cohort.surveys[index], ABDOMEN.cohort.entries[index].read_scan()
            kidneys = [name for name in survey.masks if name.startswith("kidney")]
            top = max(survey.grid.box_of(survey.masks[name].grid)[0].stop for name in kidneys)
            slab = view_of(scan.image).cropped(
                np.s_[
                    top : survey.grid.shape[0], 0 : survey.grid.shape[1], 0 : survey.grid.shape[2]
                ]
            )
            result = mos.segment(slab.to_image(), model, method=method, force=True)
            invented += sum(name in result.masks for name in kidneys)
            masks = result.findings["liver"].mask, survey.masks["liver"]
            livers.append(dice(*(placed(mask, slab.grid) for mask in masks)))
    print(
        f"Cut above the kidneys, --method {method}: {invented} of {2 * len(livers)} invented; "
        f"liver Dice mean {np.mean(livers):.3f}, median {np.median(livers):.3f}"
    )


def context() -> None:
    """Lay's Table 1: landmark error and time against the kind of context and the sampling step."""
    settings = [("local", 15, "mmse"), ("local", 15, "map")]
    settings += [
        (kind, step, how)
        for kind, how in (("global", "map"), ("joint", "mmse"), ("joint", "peak"))
        for step in (1, 3, 5, 7, 15)
    ]
    errors, seconds = {s: [] for s in [*settings, "chosen"]}, {s: [] for s in settings}
    for model, tests in ABDOMEN.cross_validation("landmarks"):
        templates = [Template(o.shape.mean.astype(float), o.shape.faces) for o in model.shapes]
        for index in tests:
            case = ABDOMEN.cohort.case(index, model.preparation)
            organs = zip(model.anatomy.organs, model.shapes, templates, strict=True)
            truth = np.vstack(
                [t.fitted_to(case.masks[name])[o.landmark_vertices] for name, o, t in organs]
            )
            with using_threads(None):
                chosen = np.vstack([one.start.points for one in locate(model, case.image).values()])
                errors["chosen"] += list(np.linalg.norm(chosen - truth, axis=1))
                # Scoring every voxel is slow, so local context is run on one scan of each fold.
                for setting in settings[2 * (index != tests[0]) :]:
                    kind, step, how = setting
                    began = time.perf_counter()
                    found = detect(model.landmarks, case.image, 1.0, step, kind, how).points[:, 0]
                    seconds[setting].append(time.perf_counter() - began)
                    errors[setting] += list(np.linalg.norm(found - truth, axis=1))
    print(f"Voxels of {model.landmarks.spacing_mm:.1f} mm")
    for setting in settings:
        print(*setting, f"{np.median(errors[setting]):.1f} mm {np.median(seconds[setting]):.3f} s")
    print(f"As the pipeline chooses them: {np.median(errors['chosen']):.1f} mm")


if __name__ == "__main__":
    run_chosen(__doc__, prostate, new_site, abdomen, headneck, context)
