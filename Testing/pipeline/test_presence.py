from dataclasses import replace

import numpy as np
import pytest

from MultiOrganSegLib.imaging.normalise import prepare
from MultiOrganSegLib.imaging.volume import Grid, Volume, view_of
from MultiOrganSegLib.pipeline.confidence import edge_width
from MultiOrganSegLib.pipeline.organs import Fields, fit_organs
from MultiOrganSegLib.pipeline.presence import reviewed

GRID = Grid((40, 40, 80), np.ones(3), np.zeros(3))


def ball(slope, radius=10, x=20):
    """Logits that fall by the slope for each voxel outwards."""
    distance = np.linalg.norm(GRID.points() - [20, 20, x], axis=-1)
    return Volume(slope * (radius - distance), GRID)


@pytest.fixture(scope="module")
def answered(synthetic, prostate_model):
    """Makes an organ with a given answer from the network, expected share and support."""
    image = prepare(view_of(synthetic[0]), prostate_model.preparation)
    (found,) = fit_organs(prostate_model, image)

    def make(logits, expected, support=0.2, method="full"):
        start = replace(found.located.start, support=support * prostate_model.usual_evidence[0, 0])
        located = replace(found.located, start=start, expected_share=expected)
        fit = replace(found, method=method, located=located)
        vars(fit)["fields"] = Fields(logits, [])
        return fit

    return make


@pytest.mark.parametrize("radius", [8, 15])
@pytest.mark.parametrize("slope", [2, 4])
def test_edge_width_follows_the_slope_and_not_the_size(slope, radius):
    # The doubt across an edge sums to 4 / slope, and a ball has 1.5 faces for each unit of area.
    assert edge_width(ball(slope, radius).array) == pytest.approx(4 / slope / 1.5, rel=0.12)


def test_an_empty_answer_has_no_crisp_edge():
    assert edge_width(ball(4, radius=-5).array) == np.inf


@pytest.mark.parametrize(
    "slope, expected, method, kept",
    [
        (4, 0.2, "full", True),
        (2, 0.2, "full", False),
        (4, 0.0, "full", False),
        (4, 0.2, "mla", False),
    ],
)
def test_a_tip_is_kept_if_it_is_crisp_and_expected(answered, slope, expected, method, kept):
    tip = answered(ball(slope), expected, method=method)
    assert reviewed([tip], []) == [tip] * kept


@pytest.mark.parametrize(
    "slope, expected, support, kept",
    [(1, 0.2, 0.2, False), (4, 0.2, 0.2, True), (1, 0.9, 0.2, True), (1, 0.2, 0.9, True)],
)
def test_an_organ_is_dropped_only_if_no_stage_backs_it(answered, slope, expected, support, kept):
    organ = answered(ball(slope), expected, support)
    assert reviewed([organ], [organ]) == [organ] * kept


def test_of_two_tips_in_one_place_the_crisper_is_kept(answered):
    echo, tip, apart = (answered(ball(slope, x=x), 0.3) for slope, x in ((3, 22), (5, 20), (3, 60)))
    assert reviewed([echo, tip, apart], []) == [tip, apart]
