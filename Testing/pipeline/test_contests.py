from dataclasses import replace

import numpy as np
import pytest

import MultiOrganSegLib as mos
from MultiOrganSegLib.imaging.volume import Grid, Volume
from MultiOrganSegLib.pipeline.contests import settled
from MultiOrganSegLib.pipeline.finish import finish
from MultiOrganSegLib.pipeline.propose import Proposal
from MultiOrganSegLib.pipeline.refine import Prediction
from MultiOrganSegLib.results.logits import Logits

GRID = Grid((8, 8, 40), np.full(3, 3.0), np.zeros(3))
X = np.indices(GRID.shape)[2]


def answer(organ, coarse, fine, sureness):
    rough = Volume(coarse.astype(np.float32), GRID)
    proposal = Proposal(organ, rough, Volume(coarse, GRID), None, np.ones(3), second=rough)
    return Prediction(proposal, Logits.of([sureness * (2 * fine - 1)], GRID), None)


@pytest.mark.parametrize("usual_dice, border", [(0.9, 20), (0.5, 30)])
def test_a_sure_organ_takes_no_neighbour_that_both_networks_find(usual_dice, border):
    model = mos.load_model("abdomen-ct")
    model = replace(model, coarse=replace(model.coarse, usual_dice=np.full(13, usual_dice)))
    present = {
        "stomach": answer("stomach", X < 15, X < 30, 9),
        "kidney_left": answer("kidney_left", X >= 15, X >= 20, 5),
    }
    logits = {organ: one.logits for organ, one in settled(model, present).items()}
    masks = finish(logits, {}, model.anatomy, GRID)
    # What the kidney's own answer leaves, from 15 to 20, stays with the stomach.
    assert [masks[organ].grid.shape[2] for organ in present] == [border, 40 - border]
