"""The same anatomy gives the same answer, however it was stored."""

import numpy as np
import pytest
import SimpleITK as sitk

import MultiOrganSegLib as mos
from Testing.helpers import ORIENTATIONS, array, like, onto, overlap


def rescaled(scan, found, rng):
    return like(scan, (array(scan) * 10 ** rng.uniform(-4, 3)).astype(np.float32))


def offset(scan, found, rng):
    return like(scan, array(scan) + rng.uniform(-2000, 2000))


def unsigned(scan, found, rng):
    return like(scan, array(scan).astype(rng.choice(["u2", "u4", "i8"])))


def bytes_only(scan, found, rng):
    return like(scan, (array(scan) / array(scan).max() * 255).round().astype(np.uint8))


def hot_voxel(scan, found, rng):
    values = array(scan).astype(np.float32)
    values[tuple(np.array(values.shape) // 2 + rng.integers(-4, 5, 3))] = 1e7
    return like(scan, values)


def padded(scan, found, rng):
    return sitk.ConstantPad(scan, rng.integers(0, [200, 200, 12]).tolist(), [3, 0, 1])


def cropped(scan, found, rng):
    """Keep 10 to 20 mm around the gland."""
    margins = (rng.uniform(10, 20, (2, 3)) / scan.GetSpacing()).round().astype(int)
    inside = np.argwhere(found)[:, ::-1]
    low = np.maximum(inside.min(axis=0) - margins[0], 0)
    high = np.minimum(inside.max(axis=0) + 1 + margins[1], scan.GetSize())
    return scan[tuple(map(slice, low.tolist(), high.tolist()))]


CHANGES = [rescaled, offset, unsigned, bytes_only, hot_voxel, padded, cropped]


@pytest.fixture(
    scope="module",
    params=["synthetic", "prostate_zones/images/msd_41", "prostate_gland/images/promise12_train42"],
)
def clean(request, prostate_model):
    if request.param == "synthetic":
        scan = request.getfixturevalue("synthetic")[0]
    else:
        scan = sitk.ReadImage(request.getfixturevalue("real_data") / f"{request.param}.nii.gz")
    return scan, array(mos.segment(scan, prostate_model).labels)


@pytest.mark.parametrize("seed, change", list(enumerate(CHANGES)))
def test_values_padding_and_cropping(clean, prostate_model, change, seed):
    scan, expected = clean
    labels = onto(
        mos.segment(change(scan, expected, np.random.default_rng(seed)), prostate_model).labels,
        scan,
    )
    assert overlap(labels > 0, expected > 0) >= 0.97
    assert overlap(labels == 1, expected == 1) >= 0.97


def test_all_48_axis_orders_come_back_on_their_own_grid(synthetic, prostate_model):
    scan = synthetic[0][70:250:2, 70:250:2]
    expected = array(mos.segment(scan, prostate_model).labels)
    for orientation in ORIENTATIONS:
        stored = sitk.DICOMOrient(scan, orientation)
        labels = mos.segment(stored, prostate_model).labels
        assert labels.IsSameImageGeometryAs(stored, 0, 0) and labels.GetPixelID() == sitk.sitkUInt8
        assert np.mean(onto(labels, scan) != expected) < 1e-4, orientation


def test_an_oblique_acquisition(synthetic, prostate_model, synthetic_result):
    scan, turn = synthetic[0], sitk.Euler3DTransform((0, 0, 0), 0.15, 0, 0.2)
    grid = sitk.Image(scan)
    grid.SetDirection(turn.GetMatrix())
    grid.SetOrigin(turn.TransformPoint(scan.GetOrigin()))
    labels = mos.segment(sitk.Resample(scan, grid), prostate_model).labels
    assert overlap(onto(labels, scan) > 0, array(synthetic_result.labels) > 0) > 0.9


def test_a_4d_file_with_one_frame(synthetic, prostate_model, synthetic_result, tmp_path):
    sitk.WriteImage(sitk.JoinSeries([synthetic[0]]), tmp_path / "frame.nrrd")
    result = mos.segment(mos.read_scan(tmp_path / "frame.nrrd"), prostate_model)
    assert np.array_equal(array(result.labels), array(synthetic_result.labels))
