import numpy as np
import pytest

import MultiOrganSegLib as mos
from MultiOrganSegLib.imaging.volume import Grid, Volume
from MultiOrganSegLib.pipeline.constellation import in_constellation
from MultiOrganSegLib.shapes.locating import usual_centres


@pytest.mark.parametrize("seed", range(4))
def test_a_piece_far_from_the_other_organs_goes_even_if_it_is_the_larger(seed):
    model, rng = mos.load_model("abdomen-mr"), np.random.default_rng(seed)
    centres = usual_centres(model.shapes, model.landmarks.context.layout)
    grid = Grid((90, 50, 50), np.full(3, 10.0), centres.mean(axis=0) - [650, 250, 250])

    def ball(centre, diameter):
        return np.linalg.norm(grid.points() - centre, axis=-1) < diameter / 2

    sizes = [region.diameter_mm for region in model.plan.regions]
    organs = [
        ball(c + rng.uniform(-12, 12, 3), 0.8 * d) for c, d in zip(centres, sizes, strict=True)
    ]
    seen = list(organs)
    seen[seed] = organs[seed] | ball(centres[seed] - [400, 0, 0], sizes[seed])
    odds = [Volume(np.where(mask, 5, -5).astype(np.float32), grid) for mask in seen]
    assert np.array_equal(in_constellation(model, odds, np.ones(4)).kept, organs)
