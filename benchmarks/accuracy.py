"""Accuracy of each method on scans that no stage was trained on."""

import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

import MultiOrganSegLib as mos
from MultiOrganSegLib.evaluation.experiments import score_cases
from MultiOrganSegLib.evaluation.metrics import compare
from MultiOrganSegLib.evaluation.scoring import Row
from MultiOrganSegLib.evaluation.summary import summary_text
from MultiOrganSegLib.imaging.masks import dice, placed
from MultiOrganSegLib.imaging.volume import view_of
from MultiOrganSegLib.landmarks.detection import detect
from MultiOrganSegLib.parallel import using_threads
from MultiOrganSegLib.pipeline.organs import locate
from MultiOrganSegLib.refinement import parts
from MultiOrganSegLib.shapes.correspondence import Template

from .splits import ABDOMEN, DATA, HEADNECK, PROSTATE, Study, Trial, run_chosen
from .warped_ct import write_warped_cts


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


def readers() -> None:
    """The second reader and the model, each against the first, on the scans that both drew."""
    names, scores = ("prostate", "central_gland", "peripheral_zone"), {"reader": [], "model": []}
    for model, tests in PROSTATE.trials():
        for index in tests:
            entry, first = PROSTATE.cohort.entries[index], PROSTATE.cohort.surveys[index].masks
            path = DATA / "prostate_zones/labels_reader2" / entry.label.name
            if not path.exists():
                continue
            scan = entry.read_scan()
            second = mos.read_reference(path, scan.image, model.anatomy)
            for who, masks in zip(scores, (second, mos.segment(scan, model).masks), strict=True):
                scores[who].append([compare(masks[name], first[name]).dice for name in names])
    for who, dices in scores.items():
        print(f"{who}, {len(dices)} scans:", *map("{} {:.3f}".format, names, np.mean(dices, 0)))


def ingredients() -> None:
    """The cross-validation with each network alone, and without the parts' brightness."""
    trials = PROSTATE.trials()
    for index in range(PROSTATE.networks):
        print(f"Network {index} alone:")
        alone = [(replace(m, networks=m.networks[index : index + 1]), tests) for m, tests in trials]
        _show(PROSTATE, alone, ["full"])
    print("Without brightness:")
    with mock.patch.object(parts, "_BRIGHTNESS_WEIGHT", 0):
        _show(PROSTATE, trials, ["full"])


def new_site() -> None:
    _show(PROSTATE, [PROSTATE.without_site("BIDMC")])


def abdomen() -> None:
    folds = list(ABDOMEN.cross_validation("landmarks"))
    print("Cross-validated:")
    _show(ABDOMEN, folds, ["mla", "landmarks"])
    _slabs(folds, "landmarks")
    print("One hold-out:")
    _show(ABDOMEN, ABDOMEN.trials(), ["landmarks", "full"])
    _slabs(ABDOMEN.trials(), "full")


def headneck() -> None:
    _show(HEADNECK, HEADNECK.trials())


def dozen_organs() -> None:
    """Default training on 20 warped copies of one CT. The accuracy is a phantom's."""
    with tempfile.TemporaryDirectory() as folder:
        data, began = write_warped_cts(Path(folder), 20), time.perf_counter()
        print(mos.describe(mos.train(data)))
        print(f"{(time.perf_counter() - began) / 60:.1f} minutes")


def _slabs(trials: Sequence[Trial], method: str) -> None:
    """Cut each scan above the kidneys, and below the liver, and count organs that are invented."""
    livers, invented = [], {"above the kidneys": [], "below the liver": []}
    for model, tests in trials:
        for index in tests:
            survey, scan = ABDOMEN.cohort.surveys[index], ABDOMEN.cohort.entries[index].read_scan()
            spans = {name: survey.grid.box_of(mask.grid)[0] for name, mask in survey.masks.items()}
            top = max(spans["kidney_left"].stop, spans["kidney_right"].stop)
            depth, *plane = (slice(0, length) for length in survey.grid.shape)
            for cut, kept in zip(
                invented, (slice(top, depth.stop), slice(0, spans["liver"].start)), strict=True
            ):
                slab = view_of(scan.image).cropped((kept, *plane))
                if len(slab.array) < 6:
                    continue
                result = mos.segment(slab.to_image(), model, method=method, force=True)
                truth = {name: placed(mask, slab.grid) for name, mask in survey.masks.items()}
                invented[cut] += [name in result.masks for name in truth if not truth[name].any()]
                if truth["liver"].any():
                    livers.append(
                        dice(placed(result.findings["liver"].mask, slab.grid), truth["liver"])
                    )
    for cut, outcomes in invented.items():
        print(
            f"--method {method}, {cut}: {sum(outcomes)} of {len(outcomes)} absent organs invented"
        )
    print(f"Cut liver: Dice mean {np.mean(livers):.3f}, median {np.median(livers):.3f}")
    print(
        f"{np.sum(np.array(livers) >= 0.85)} of {len(livers)} reach 0.85; {livers.count(0)} missed"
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
    run_chosen(
        __doc__, prostate, readers, ingredients, new_site, abdomen, headneck, dozen_organs, context
    )
