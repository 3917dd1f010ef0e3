"""The coarse network as a guide to Lay's detection. A given mask stands in for its answer."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import MultiOrganSegLib as mos
from MultiOrganSegLib._util.memo import Memo
from MultiOrganSegLib.imaging.masks import mask_on, moments, occupancy
from MultiOrganSegLib.imaging.volume import Volume
from MultiOrganSegLib.network.coarse import CoarseNetwork
from MultiOrganSegLib.pipeline import candidates, propose
from MultiOrganSegLib.pipeline.prepare import prepare, scan_for
from MultiOrganSegLib.pipeline.quality.prior import PRIOR
from MultiOrganSegLib.shapes import locating
from MultiOrganSegLib.training.trials import Trial, observations
from support.images import array, overlap

FULL = mos.Method.FULL


def prepared_image(scan, model):
    return prepare(scan_for(scan, model), model.plan.preparation).image


def evidence(proposals):
    return np.array([one.evidence for one in proposals.values()])


def with_coarse(model, usual_dice=0.9):
    usual = np.full(len(model.anatomy.organs), usual_dice)
    return replace(model, coarse=CoarseNetwork(np.full(3, 4.0), model.networks[0], usual))


def shifted(mask, mm):
    return Volume(mask.array, replace(mask.grid, origin=mask.grid.origin + mm))


@pytest.fixture(scope="module")
def image(synthetic, prostate_model):
    return prepared_image(synthetic[0], prostate_model)


@pytest.fixture(scope="module")
def gland(synthetic):
    return mask_on(*synthetic)


@pytest.fixture
def seeing(prostate_model, monkeypatch):
    """Return the model with a coarse network that finds a given mask."""

    def model(mask, usual_dice=0.9):
        def odds(coarse, image, organs):
            filled = occupancy(mask, image.grid.respaced(coarse.spacing))
            return [filled.with_array(12 * (filled.array - 0.5))]

        monkeypatch.setattr(candidates, "coarse_odds", odds)
        return with_coarse(prostate_model, usual_dice)

    return model


@pytest.fixture
def fields(monkeypatch):
    """The field of view of each detection."""
    grids, detect = [], locating.detect

    def recorded(model, image, *arguments, **options):
        grids.append(image.grid)
        return detect(model, image, *arguments, **options)

    monkeypatch.setattr(locating, "detect", recorded)
    return grids


def test_a_run_and_a_trial_detect_once_around_what_the_coarse_network_finds(
    synthetic, synthetic_result, image, gland, seeing, fields
):
    model = seeing(gland)
    result = mos.segment(synthetic[0], model)
    assert overlap(array(result.labels) > 0, array(synthetic_result.labels) > 0) > 0.95
    list(observations(model, Trial(image, image.grid, {}), "case", "change", [FULL]))
    run, trial = fields
    assert run.shape == trial.shape and np.prod(run.shape) < image.array.size / 2
    assert (run.low[1:] < gland.grid.low[1:]).all() and (run.high[1:] > gland.grid.high[1:]).all()


def test_lays_shape_does_not_follow_the_guide(prostate_model, image, gland, fields):
    alone = propose.propose(prostate_model, image)["prostate"]
    guide = shifted(gland, np.array([0, 0, 4.0]))
    guided = propose.propose(with_coarse(prostate_model), image, guide={"prostate": guide})[
        "prostate"
    ]
    assert fields[-1].shape != image.grid.shape
    assert moments(guided.mask)[0] == pytest.approx(moments(alone.mask)[0], abs=1.5)


@pytest.mark.parametrize("miss_mm, usual_dice", [(70, 0.9), (500, 0.9), (0, 0.6)])
def test_a_wrong_empty_or_briefly_trained_guide_changes_nothing(
    prostate_model, image, gland, seeing, miss_mm, usual_dice
):
    model = seeing(shifted(gland, np.array([0, miss_mm, miss_mm])), usual_dice)
    guided = candidates.lay_proposals(model, image, FULL, Memo())
    assert np.array_equal(evidence(guided), evidence(propose.propose(prostate_model, image)))


@pytest.mark.parametrize("method", [mos.Method.LANDMARKS, mos.Method.MLA])
def test_the_papers_methods_take_no_guide(prostate_model, image, gland, seeing, method):
    model, once = seeing(gland), Memo()
    candidates.lay_proposals(model, image, FULL, once)
    after = candidates.lay_proposals(model, image, method, once)
    assert np.array_equal(evidence(after), evidence(propose.propose(prostate_model, image, method)))


def test_a_vast_field_is_refused_before_the_coarse_network_runs(image, gland, seeing):
    vast = Volume(image.array, replace(image.grid, spacing=1000 * image.grid.spacing))
    with pytest.raises(mos.InputError, match="check the voxel spacing"):
        candidates.lay_proposals(seeing(gland), vast, FULL, Memo())


def test_only_an_organ_in_dispute_has_rivals_and_a_stray_one_moves_no_region(real_data):
    model = with_coarse(mos.load_model("abdomen-mr"))
    scan, truth = (
        sitk.ReadImage(real_data / "abdomen_mr" / part / "chaos_19.nii.gz")
        for part in ("images", "labels")
    )
    organs = model.anatomy.organs
    masks = {organ: mask_on(scan, truth == value) for value, organ in enumerate(organs, 1)}
    guide = masks | {"spleen": shifted(masks["spleen"], np.array([-400.0, 0, 0]))}
    image = prepared_image(scan, model)
    for organ, one in zip(organs, propose.locate(model, image, guide=guide), strict=True):
        assert one.confirmed == (organ != "spleen")
        outline = propose.proposal_from(model, organ, image, one).outline
        assert propose.outline_dice(masks[organ], outline) > 0.7


def test_a_lone_organ_is_refined_from_lays_shape_first(image, gland, seeing):
    model, once = seeing(gland), Memo()
    proposals = candidates.lay_proposals(model, image, FULL, once)
    gathered = candidates.gather(model, image, proposals, FULL, once)["prostate"]
    assert [one.from_coarse for one in gathered] == [False, True]


@pytest.mark.parametrize("dice_odds, found", [(-0.5, True), (-2.0, False)])
def test_an_answer_that_is_expected_to_miss_is_absent(synthetic, gland, seeing, dice_odds, found):
    own = replace(PRIOR["two_proposers"], presence={"constant": 5}, dice={"constant": dice_odds})
    model = replace(seeing(gland), judges={"two_proposers": own})
    assert ("prostate" in mos.segment(synthetic[0], model, force=True).masks) == found
