"""Rebuilds the shipped models: trains each, and measures it and fits its judges on unseen scans."""

import argparse
from dataclasses import replace

import MultiOrganSegLib as mos
from benchmarks.accuracy import scored
from benchmarks.rounding import rounded
from benchmarks.splits import PROSTATE, ROOT, STUDIES, Study
from MultiOrganSegLib.export.evaluation import summary_text
from MultiOrganSegLib.model.judgement import Stages
from MultiOrganSegLib.training.judging import with_fitted_judges
from MultiOrganSegLib.training.scoring import mean_accuracy

from .fit_contrast import with_contrast_check
from .observations import observations_of


def rebuilt(study: Study) -> mos.Model:
    trials = study.trials()
    model = study.trained([]) if study.final_crops else trials[0][0]
    rows = scored(study, trials, "full")
    print(summary_text(rows))
    how = f"method full, {sum(len(tests) for _, tests in trials)} held-out scans"
    how += ", before training on every scan" * bool(study.final_crops)
    about = replace(model.about, accuracy=mean_accuracy(rows), accuracy_method=how)
    # The MR data sets are all T2, but their files do not say so.
    plan = replace(model.plan, sequence="T2" if model.modality is mos.Modality.MR else "")
    observed = observations_of(study)
    if study.tuned:
        # It keeps the released landmarks and shapes, on which the prior was fitted.
        observed = [one for one in observed if one.stages is Stages.NETWORKS]
    model = with_fitted_judges(replace(model, about=about, plan=plan), observed)
    return with_contrast_check(model) if study is PROSTATE else model


def main() -> None:
    studies = {study.name: study for study in STUDIES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="|".join(studies), help="default: all")
    parser.add_argument("--keep", action="store_true", help="only round the weights that it has")
    arguments = parser.parse_args()
    for name in arguments.names or studies:
        model = rounded(mos.load_model(name)) if arguments.keep else rebuilt(studies[name])
        mos.save_model(model, ROOT / "Resources/Models" / f"{name}.mosm", overwrite=True)
        print(mos.describe(mos.load_model(name)))


if __name__ == "__main__":
    main()
