import numpy as np
import pytest

from MultiOrganSegLib.refinement.parts import with_brightness


def halves(unsure_columns):
    """Logits that give columns 0 to 9 to part 0, and lean to it in the next few as well."""
    logits = np.zeros((2, 4, 4, 20), np.float32)
    logits[1] = np.select([np.arange(20) < 10, np.arange(20) < 10 + unsure_columns], [-8, -1], 8)
    return logits


@pytest.mark.parametrize("contrast", [0.5, -0.5])
def test_doubtful_voxels_join_the_part_that_they_look_like(contrast):
    image = np.broadcast_to(contrast * (np.arange(20) >= 10), (4, 4, 20)).astype(np.float32)
    image[0, 0, 0] = contrast
    adapted = with_brightness(halves(3), image, np.ones(image.shape, bool))
    # The one voxel that looks wrong, where the network is sure, stays as it was.
    assert (adapted.argmax(axis=0) == (np.arange(20) >= 10)).all()


@pytest.mark.parametrize("inside", [True, False])
def test_a_flat_image_or_an_empty_organ_changes_nothing(inside):
    image = np.full((4, 4, 20), 0.3, np.float32)
    adapted = with_brightness(halves(3), image, np.full(image.shape, inside))
    assert np.allclose(adapted, halves(3), atol=1e-3)
