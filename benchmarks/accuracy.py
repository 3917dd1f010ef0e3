"""Accuracy of each method on scans that no stage was trained on."""

import time
from collections.abc import Iterable, Sequence

import numpy as np

import MultiOrganSegLib as mos
from MultiOrganSegLib._util.threads import using_threads
from MultiOrganSegLib.export.evaluation import summary_text
from MultiOrganSegLib.landmarks.detection import detect
from MultiOrganSegLib.pipeline.propose import locate
from MultiOrganSegLib.shapes.correspondence import Template
from MultiOrganSegLib.training.evaluation import score_cases
from MultiOrganSegLib.training.scoring import Row

from .readers import known_gland_reader, readers
from .slabs import abdomen_cuts, neck_cuts, show_slabs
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


def prostate_papers() -> None:
    """The papers' methods alone: cross-validated, and with the endorectal site left out."""
    methods = ["mla", "landmarks"]
    _show(PROSTATE, list(PROSTATE.cross_validation("landmarks")), methods)
    _show(PROSTATE, [PROSTATE.without_site("BIDMC", "landmarks")], methods)


def abdomen() -> None:
    folds = list(ABDOMEN.cross_validation("landmarks"))
    print("Cross-validated:")
    _show(ABDOMEN, folds, ["mla", "landmarks"])
    show_slabs(ABDOMEN, folds, "landmarks", abdomen_cuts)
    print("One hold-out:")
    _show(ABDOMEN, [ABDOMEN.hold_out()], ["landmarks", "full"])
    show_slabs(ABDOMEN, [ABDOMEN.hold_out()], "full", abdomen_cuts)


def headneck() -> None:
    _show(HEADNECK, [HEADNECK.hold_out()])
    show_slabs(HEADNECK, [HEADNECK.hold_out()], "full", neck_cuts)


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
            case = ABDOMEN.cohort.case(index, model.plan.preparation)
            organs = zip(model.anatomy.organs, model.shapes, templates, strict=True)
            truth = np.vstack(
                [t.fitted_to(case.masks[name])[o.landmark_vertices] for name, o, t in organs]
            )
            with using_threads(None):
                chosen = np.vstack([one.start.points for one in locate(model, case.image)])
                errors["chosen"] += list(np.linalg.norm(chosen - truth, axis=1))
                # Scoring every voxel is slow, so local context is run on one scan of each fold.
                for setting in settings[2 * (index != tests[0]) :]:
                    kind, step, how = setting
                    began = time.perf_counter()
                    found = detect(
                        model.landmarks, case.image, 1.0, step, kind, mos.Estimate(how)
                    ).points[:, 0]
                    seconds[setting].append(time.perf_counter() - began)
                    errors[setting] += list(np.linalg.norm(found - truth, axis=1))
    print(f"Voxels of {model.landmarks.spacing_mm:.1f} mm")
    for setting in settings:
        print(*setting, f"{np.median(errors[setting]):.1f} mm {np.median(seconds[setting]):.3f} s")
    print(f"As the pipeline chooses them: {np.median(errors['chosen']):.1f} mm")


if __name__ == "__main__":
    run_chosen(
        __doc__,
        prostate,
        readers,
        known_gland_reader,
        prostate_papers,
        abdomen,
        headneck,
        context,
    )
