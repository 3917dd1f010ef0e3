"""Real scans of the prostate, in T2 and in other sequences, with where the gland is in each."""

import csv
from collections.abc import Iterator
from pathlib import Path

import MultiOrganSegLib as mos
from MultiOrganSegLib._util.memo import Memo
from MultiOrganSegLib.imaging.masks import crop_of, tight
from MultiOrganSegLib.imaging.scan import Scan
from MultiOrganSegLib.imaging.volume import Volume, view_of
from MultiOrganSegLib.pipeline.candidates import predictions_from
from MultiOrganSegLib.pipeline.method import Method
from MultiOrganSegLib.pipeline.prepare import prepare
from MultiOrganSegLib.pipeline.propose import propose
from MultiOrganSegLib.pipeline.quality.judge import judge, measured
from MultiOrganSegLib.training.contrast_examples import Example

from .splits import DATA, PROSTATE

ORGAN = "prostate"
WRONG_KINDS = ("adc", "high_b", "dce")


def _voxels(scan: Scan) -> Volume:
    view = view_of(scan.image)
    return view.with_array(view.array.copy())


def _located(model: mos.Model, scan: Scan) -> Volume:
    """Return the model's best answer, even if it would call the gland absent."""
    image = prepare(scan, model.plan.preparation).image
    answers = predictions_from(model, image, propose(model, image), Method.FULL, Memo())
    best = judge(model, measured(model, answers), [ORGAN]).present[ORGAN]
    inside = tight(best.logits.inside)
    return inside if inside.array.size else best.proposal.mask


def t2_examples(model: mos.Model) -> Iterator[tuple[str, Example]]:
    """Yield each T2 scan with its site. The sagittal, coronal and synthetic ones have none."""
    with (DATA / "prostate_cases.csv").open() as file:
        sites = {row["id"]: row["site"] for row in csv.DictReader(file)}
    for entry, survey in zip(PROSTATE.cohort.entries, PROSTATE.cohort.surveys, strict=True):
        yield sites[entry.name], Example(_voxels(entry.read_scan()), survey.masks[ORGAN])
    others = map(mos.read_scan, sorted(DATA.glob("prostate_files/dicom/*_t2tse*")))
    for scan in (*others, Scan(mos.synthetic_scan()[0])):
        yield "", Example(_voxels(scan), _located(model, scan))


def wrong_patients(model: mos.Model) -> Iterator[dict[str, Example]]:
    """Yield each patient's images by their kind. The gland is plainest in the ADC map."""
    for adc in sorted(DATA.glob("not_t2/*_adc.nii.gz")):
        scans = {kind: mos.read_scan(_beside(adc, kind)) for kind in WRONG_KINDS}
        gland = _located(model, scans["adc"])
        volumes = {kind: _voxels(scan) for kind, scan in scans.items()}
        yield {kind: Example(one, crop_of(one.grid, gland)) for kind, one in volumes.items()}


def _beside(adc: Path, kind: str) -> Path:
    return adc.with_name(adc.name.replace("adc", kind))
