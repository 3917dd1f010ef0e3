from types import SimpleNamespace

import numpy as np
import pytest

from MultiOrganSegLib.anatomy.structures import Anatomy
from MultiOrganSegLib.anatomy.terminology import named_structure
from MultiOrganSegLib.imaging.volume import Grid, Volume
from MultiOrganSegLib.network.layers import depth_of, design_layers
from MultiOrganSegLib.training import planning
from support.images import ellipsoid


def ring(thickness_mm):
    """A tube of this radius, bent into a circle 120 mm across."""
    grid = Grid((30, 150, 150), np.ones(3), np.array([-14.5, -74.5, -74.5]))
    z, y, x = np.moveaxis(grid.points(), -1, 0)
    return Volume(np.hypot(np.hypot(y, x) - 60, z) < thickness_mm, grid)


def test_depth_is_volume_over_area():
    assert planning._depth_mm(ellipsoid((18, 18, 18), (2, 1, 1))) == pytest.approx(6, rel=0.03)
    assert planning._depth_mm(ring(6)) == pytest.approx(3, rel=0.1)


def test_a_thin_organ_gets_a_finer_grid_within_a_bound(monkeypatch):
    monkeypatch.setattr(planning, "_TOTAL_VOXELS", 30_000)
    anatomy = Anatomy((named_structure("organ", 1),))

    def voxels(mask):
        survey = SimpleNamespace(grid=mask.grid, masks={"organ": mask})
        return planning.plan_regions([survey], anatomy)[0].shape.prod()

    assert 27_000 < voxels(ellipsoid((40, 40, 40))) <= 30_000
    assert 81_000 < voxels(ring(2)) <= 90_000


def test_only_a_wide_region_gets_a_fifth_level():
    shapes = np.array([[48, 48, 48], [20, 90, 100]])
    assert [depth_of(design_layers(np.ones(3), shape, 1)) for shape in shapes] == [4, 5]
