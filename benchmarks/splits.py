"""The shipped models' data, their fixed splits, and models trained without each split."""

import argparse
import csv
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from MultiOrganSegLib._util.kernels import keep_freed_memory
from MultiOrganSegLib._util.threads import using_threads
from MultiOrganSegLib.datasets.cohort import Cohort, read_cohort
from MultiOrganSegLib.model.model import Model
from MultiOrganSegLib.model.storage import load_model, save_model
from MultiOrganSegLib.progress import silent
from MultiOrganSegLib.training.evaluation import fold_cases
from MultiOrganSegLib.training.fitting import fit_model
from MultiOrganSegLib.training.log import TrainingLog
from MultiOrganSegLib.training.settings import Settings
from MultiOrganSegLib.training.train import held_out
from support.release import released_model

from .rounding import rounded

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"

type Trial = tuple[Model, Sequence[int]]
"""A model, and the cases that it has not seen."""


def _released(name: str) -> Model:
    """Return a model of release 0.3.1, with one 3D network."""
    model = released_model(name)
    networks = model.networks[0], model.networks[-1]
    return replace(model, networks=networks, plan=replace(model.plan, both_sides=False))


@dataclass
class Study:
    """One shipped model's data, and the crops that each of its networks is trained on."""

    name: str
    datasets: tuple[str, ...]
    folds: int
    trial_crops: int
    final_crops: int | None
    """For training on every scan. With None, the model that was measured is the one shipped."""
    tuned: bool = False
    """It goes on from the released model's first 3D network and its slice network."""
    borrow: bool = False
    minutes: float = 20.0
    """They set the effort of the papers' stages."""
    held_fold: int | None = None
    """The fold that serves as the one hold-out. With None, a fifth of the cases does."""

    goes_on: bool = False
    """Training on every scan goes on from the model that was measured."""

    @cached_property
    def cohort(self) -> Cohort:
        with using_threads(None):
            return read_cohort([DATA / name for name in self.datasets])

    def model_path(self, tests: Sequence[int], method: str = "full") -> Path:
        key = hashlib.sha256(repr((self, [*map(int, tests)], method)).encode()).hexdigest()
        return ROOT / "build/models" / f"{self.name}-{key[:8]}.mosm"

    def trained(self, tests: Sequence[int], method: str = "full") -> Model:
        """Return the model that has not seen some cases. It is trained once, and then kept."""
        path = self.model_path(tests, method)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            save_model(rounded(self._fitted(tests, method)), path)
        return load_model(path)

    def _fitted(self, tests: Sequence[int], method: str) -> Model:
        keep_freed_memory()
        start = None
        if self.tuned and method == "full":
            assert {*tests} <= {*new_prostates()}, "the released model has seen these scans"
            start = _released(self.name)
        if self.goes_on and not tests:
            start = self.hold_out()[0]
        settings = Settings(
            self.minutes,
            method,
            start=start,
            name=self.name,
            checkpoints=ROOT / "build/checkpoints",
            borrow=self.borrow,
            crops=self.trial_crops if tests else self.final_crops,
            # Lay's shape guides a prostate's networks better than a coarse network does.
            coarse=not self.tuned,
        )
        cohort = self.cohort.without(tests)
        with using_threads(None):
            model = fit_model(cohort, settings, 0, silent, TrainingLog())
        # The scans that it started from are among these.
        return replace(model, about=replace(model.about, training_cases=len(cohort.entries)))

    def cross_validation(self, method: str = "full") -> Iterator[Trial]:
        for tests in fold_cases(self.cohort, self.folds, 0):
            yield self.trained(tests, method), tests

    def hold_out(self) -> Trial:
        tests = held_out(self.cohort, 0.2, 0)
        if self.tuned:
            tests = new_prostates()[1::2]
        elif self.held_fold is not None:
            tests = fold_cases(self.cohort, self.folds, 0)[self.held_fold]
        return self.trained(tests), tests

    def trials(self) -> list[Trial]:
        """Return the hold-out, and for a tuned model the other half of the scans that are new."""
        others = [new_prostates()[::2]] if self.tuned else []
        return [self.hold_out(), *((self.trained(tests), tests) for tests in others)]

    def without_site(self, site: str, method: str) -> Trial:
        with (DATA / "prostate_cases.csv").open() as file:
            names = {row["id"] for row in csv.DictReader(file) if row["site"] == site}
        tests = [index for index, entry in enumerate(self.cohort.entries) if entry.name in names]
        return self.trained(tests, method), tests


PROSTATE = Study(
    "prostate-mr",
    ("prostate_zones", "prostate_gland"),
    4,
    4400,
    2400,
    tuned=True,
    goes_on=True,
)
ABDOMEN_CT = Study(
    "abdomen-ct", ("abdomen_ct",), 4, 40_000, 6000, borrow=True, held_fold=1, goes_on=True
)
"""That fold has the largest patient, in whom Lay's method loses organs."""
ABDOMEN = Study("abdomen-mr", ("abdomen_mr",), 5, 40_000, 40_000)
HEADNECK = Study("headneck-ct", ("headneck_ct",), 4, 110_000, None)
STUDIES = (PROSTATE, ABDOMEN_CT, ABDOMEN, HEADNECK)

PELVIS_CT = Study("pelvis-ct", ("pelvis_ct",), 3, 1500, None, borrow=True, minutes=1.5)
"""For measuring only: its contours state no terms."""


def new_prostates() -> list[int]:
    """Return the 19 scans of Prostate-3T, which the released model has not seen."""
    return [i for i, one in enumerate(PROSTATE.cohort.entries) if one.name.startswith("prostate3t")]


def few_prostates(count: int) -> Trial:
    """Train briefly on some of 20 zonal scans. The 19 of Prostate-3T are held out."""
    cohort, tests = PROSTATE.cohort, new_prostates()
    zonal = [i for i in cohort.stratified_order(0) if len(cohort.surveys[i].masks) > 1]
    chosen = [index for index in zonal if index not in tests][:count]
    study = replace(PROSTATE, trial_crops=600, tuned=False, minutes=0.6)
    study.cohort = cohort
    return study.trained([i for i in range(len(cohort.entries)) if i not in chosen]), tests


def run_chosen(description: str | None, *experiments) -> None:
    """Run the experiments named on the command line, or all of them."""
    by_name = {experiment.__name__: experiment for experiment in experiments}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar="|".join(by_name))
    for name in parser.parse_args().names or by_name:
        print(f"\n## {name}", flush=True)
        by_name[name]()
