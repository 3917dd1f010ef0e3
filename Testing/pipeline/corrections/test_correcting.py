import csv
import itertools
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import MultiOrganSegLib as mos
from MultiOrganSegLib.imaging.masks import mask_on
from MultiOrganSegLib.pipeline.corrections import guidance
from MultiOrganSegLib.training.simulated_reader import corrected_dice, worst_click, worst_slice
from support.images import array, like, overlap

NAMES = ("prostate", "central_gland", "peripheral_zone")


@pytest.fixture(scope="module")
def small(synthetic):
    """The synthetic scan and its labels, around the gland and in an unusual orientation."""
    return [sitk.DICOMOrient(image[70:250:2, 70:250:2, :], "RAI") for image in synthetic]


@pytest.fixture(scope="module")
def warm(small, prostate_model):
    return mos.Segmenter(small[0], prostate_model)


@pytest.fixture
def first(warm):
    return warm.run()


def masks(result):
    return np.array([array(result.mask(name)) > 0 for name in NAMES])


def point(scan, index):
    return scan.TransformIndexToPhysicalPoint([int(at) for at in index[::-1]])


def image(scan, mask):
    return like(scan, mask.astype(np.uint8))


def beside(gland, voxels=2):
    """A voxel just outside the gland, level with its middle."""
    z, y, _ = np.argwhere(gland).mean(axis=0).astype(int)
    return z, y, np.flatnonzero(gland[z, y]).max() + voxels


def test_a_click_spreads_in_3d_nearby_and_nowhere_else(warm, first, small):
    before, at = masks(first), beside(masks(first)[0])
    result = warm.correct(mos.Click("prostate", point(small[0], at)))
    changed = np.argwhere((masks(result) != before).any(axis=0))
    assert masks(result)[0][at] and len({*changed[:, 0]}) > 1 and len(changed) > 20
    assert np.linalg.norm((changed - at) * small[0].GetSpacing()[::-1], axis=1).max() < 25
    assert (masks(result) >= before).all()
    assert result.findings["prostate"].origin == "semiautomatic"


@pytest.mark.parametrize("seed", range(4))
def test_any_marks_are_kept_the_zones_fill_the_gland_and_undo_is_exact(warm, first, small, seed):
    rng, scan, history = np.random.default_rng(seed), small[0], [masks(first)]
    near = np.argwhere(array(sitk.BinaryDilate(small[1] > 0, (3, 3, 1))))
    said = np.zeros(history[0].shape, int)
    for _ in range(8):
        index, at = rng.integers(3), tuple(near[rng.integers(len(near))])
        where, mask = np.zeros((2, *said.shape[1:]), bool)
        if rng.random() < 0.6:
            where[at], mask[at] = True, rng.random() < 0.5
            mark = mos.Click(NAMES[index], point(scan, at), bool(mask[at]))
        else:
            axis = rng.integers(3)
            np.moveaxis(where, axis, 0)[at[axis]] = True
            mask = np.roll(history[0][index], rng.integers(-3, 4, 2), (1, 2))
            mark = mos.Drawing(NAMES[index], image(scan, mask), image(scan, where))
        history.append(now := masks(warm.correct(mark)))
        # A later mark may overrule any structure's earlier one, but only on its own voxels.
        said[:, where] = 0
        said[index, where] = np.where(mask, 1, -1)[where]
        assert now[said == 1].all() and not now[said == -1].any()
        assert np.array_equal(now[0], now[1] ^ now[2]) and not (now[1] & now[2]).any()
    for expected in history[-2::-1]:
        assert np.array_equal(masks(warm.undo()), expected)
    assert warm.marks == ()
    with pytest.raises(mos.InputError, match="no correction to undo"):
        warm.undo()


def test_of_contradictory_clicks_the_last_wins_and_the_gland_survives(warm, first, small):
    at = beside(masks(first)[0], -1)
    for inside in (False, True, False, True):
        gland = masks(warm.correct(mos.Click("prostate", point(small[0], at), inside)))[0]
        assert gland[at] == inside and overlap(gland, masks(first)[0]) > 0.93
    assert np.array_equal(gland, masks(first)[0])


@pytest.mark.parametrize("method", mos.Method)
@pytest.mark.parametrize("reader, count", [(worst_click, 9), (worst_slice, 3)])
def test_a_simulated_reader_removes_error_with_every_method(warm, small, method, reader, count):
    drawn = array(small[1]) > 0
    # This reader ends the gland two slices sooner at either end.
    drawn[np.flatnonzero(drawn.any(axis=(1, 2)))[[0, 1, -2, -1]]] = False
    result, truth = warm.run(method=method), mask_on(small[0], image(small[0], drawn))
    dice = list(corrected_dice(warm, result, "prostate", truth, reader, count))
    assert 1 - dice[-1] < 0.85 * (1 - dice[0])


def test_an_edit_of_the_whole_gland_leaves_far_zones_as_they_were(warm, first, small):
    before = masks(first)
    gland, slices = before[0].copy(), np.flatnonzero(before[0].any(axis=(1, 2)))
    gland[slices[0]] = False
    result = warm.correct(mos.Drawing("prostate", image(small[0], gland)))
    assert np.array_equal(masks(result)[0], gland) and result.findings["prostate"].known
    assert np.array_equal(masks(result)[:, slices[7:]], before[:, slices[7:]])


def test_a_drawing_that_does_not_spread_changes_its_own_voxels(warm, first, small):
    stroke = np.zeros_like(masks(first)[0])
    z, y, x = beside(masks(first)[0], 1)
    stroke[z, y - 2 : y + 3, x : x + 3] = True
    drawn = image(small[0], stroke)
    result = warm.correct(mos.Drawing("prostate", drawn, drawn, spread=False))
    assert np.array_equal(masks(result)[0], masks(first)[0] | stroke)


@pytest.mark.parametrize("gap", [1, 8])
def test_erasing_a_zones_stray_blob_erases_it(warm, first, small, gap):
    before, blob = masks(first), np.zeros_like(masks(first)[0])
    z, y, x = beside(before[0], gap)
    blob[z, y - 2 : y + 3, x : x + 5] = True
    blob &= ~before[0]
    strayed = zip(NAMES, before | [blob, 0 * blob > 0, blob], strict=True)
    warm.resume({name: image(small[0], mask) for name, mask in strayed})
    erased = mos.Drawing("peripheral_zone", image(small[0], 0 * blob), image(small[0], blob))
    assert not masks(warm.correct(erased))[:, blob].any()


def test_what_is_erased_from_a_zone_within_the_gland_goes_to_the_other(warm, first, small):
    gland, central, peripheral = masks(first)
    border = peripheral & (array(sitk.BinaryDilate(image(small[0], central), (1, 1, 0))) > 0)
    border[np.arange(len(border)) != len(border) // 2] = False
    erased = mos.Drawing("PZ", image(small[0], 0 * border), image(small[0], border))
    after = masks(warm.correct(erased))
    assert after[1][border].mean() > 0.9 and overlap(after[0], gland) > 0.99


@pytest.mark.parametrize("start", ["absent", "misplaced"])
@pytest.mark.parametrize("tool", ["click", "slice"])
def test_one_mark_rescues_an_organ(warm, first, small, start, tool):
    scan, truth = small[0], array(small[1]) > 0
    wrong = np.zeros_like(truth)
    wrong[3:9, 2:16, 2:16] = start == "misplaced"
    warm.resume({"prostate": image(scan, wrong)})
    middle, where = np.argwhere(truth).mean(axis=0).astype(int), np.zeros_like(truth)
    where[middle[0], 20:, 20:] = True
    mark = mos.Click("prostate", point(scan, middle + np.array([1, 4, -5])))
    if tool == "slice":
        mark = mos.Drawing("prostate", image(scan, truth), image(scan, where))
    gland = array(warm.correct(mark).mask("prostate")) > 0
    assert overlap(gland, truth) > 0.8 and not gland[wrong].any()


def test_clicks_in_its_middle_remove_an_organ_and_one_brings_it_back(warm, first, small):
    middle = np.argwhere(masks(first)[0]).mean(axis=0).astype(int)
    nothing = first.findings["prostate"].mask.grid.empty()
    result = warm.correct(mos.Click("prostate", point(small[0], middle), False))
    assert result.findings["prostate"].volume_ml > 0.95 * first.findings["prostate"].volume_ml
    left = result.findings["prostate"].mask
    result = warm.correct(worst_click("prostate", left, nothing, left.grid))
    assert {finding.status for finding in result.findings.values()} == {"absent"}
    assert not result.warnings
    result = warm.correct(mos.Click("prostate", point(small[0], middle - [1, 0, 5])))
    assert overlap(masks(result)[0], masks(first)[0]) > 0.85


def test_resumed_masks_stay_as_they_are_and_their_marks_bind(warm, first, small, prostate_model):
    at = beside(masks(first)[0], -1)
    removed = warm.correct(mos.Click("prostate", point(small[0], at), False))
    fresh = mos.Segmenter(small[0], prostate_model)
    resumed = fresh.resume({name: removed.mask(name) for name in NAMES}, warm.marks)
    assert np.array_equal(masks(resumed), masks(removed))
    next_to = (at[0], at[1] + 1, at[2])
    gland = masks(fresh.correct(mos.Click("prostate", point(small[0], next_to))))[0]
    assert gland[next_to] and not gland[at]


def test_organs_never_overlap_when_one_is_drawn_into_another(real_data):
    scan = sitk.ReadImage(real_data / "headneck_ct/images/openkbp_002.nii.gz")
    segmenter = mos.Segmenter(scan, "headneck-ct")
    cord = array(segmenter.run().mask("spinal_cord")) > 0
    top = np.argwhere(cord)[-1]
    result = segmenter.correct(mos.Click("brainstem", point(scan, top)))
    found = {name: array(result.mask(name)) > 0 for name in result.findings}
    assert found["brainstem"][*top] and overlap(found["spinal_cord"], cord) > 0.85
    assert not any((a & b).any() for a, b in itertools.combinations(found.values(), 2))


@pytest.mark.parametrize(
    "mark, cause",
    [
        (mos.Click("liver", (0, 0, 0)), "no structure named"),
        (mos.Click("prostate", (0, 0, 900)), "outside the scan"),
        (mos.Click("prostate", (0, 0, np.nan)), "outside the scan"),
        (mos.Click("prostate", "middle"), "three numbers"),
        (mos.Drawing("prostate", np.ones((3, 3, 3))), "ndarray"),
        ((0, 0, 0), "a Click or a Drawing"),
    ],
)
def test_a_bad_mark_is_refused_and_changes_nothing(warm, first, mark, cause):
    with pytest.raises(mos.InputError, match=cause):
        warm.correct(mos.Click("prostate", (0, 0, 0)), mark)
    assert warm.marks == ()


def test_a_network_that_follows_marks_is_shown_them(small, prostate_model, monkeypatch):
    learned = replace(prostate_model.networks[0], follows_marks=True)
    model = replace(prostate_model, networks=(learned, *prostate_model.networks[1:]))
    shown, real = [], guidance.network_input
    monkeypatch.setattr(guidance, "network_input", lambda *a: shown.append(a[2]) or real(*a))
    segmenter = mos.Segmenter(small[0], model)
    at = beside(masks(segmenter.run())[0])
    assert masks(segmenter.correct(mos.Click("PZ", point(small[0], at))))[2][at]
    assert not shown[0].any() and {*np.unique(shown[1])} == {0, 3}
    segmenter.run(zone := {"peripheral_zone": small[1] == 2})
    assert len(shown) == 2, "a whole zone reaches too far to be worth the time"
    monkeypatch.setattr(guidance, "_MOST_VOXELS", 10**7)
    segmenter.run(zone)
    assert np.count_nonzero(shown[-1] > 2.5) > 1000


def test_evaluate_plots_dice_against_corrections(small, tmp_path, command):
    for part, picture in zip(("images", "labels"), (small[0], small[1] > 0), strict=True):
        (tmp_path / part).mkdir()
        shifted = like(picture, np.roll(array(picture), 2 * (part == "labels"), 0))
        sitk.WriteImage(shifted, tmp_path / part / "one.nrrd")
    (tmp_path / "dataset.json").write_text('{"labels": {"1": "prostate"}}')
    assert command("evaluate", tmp_path, "--model", "prostate-mr", "-o", tmp_path / "out")[0] == 0
    with (tmp_path / "out/corrections.csv").open(encoding="utf-8-sig") as file:
        dice = {(r["tool"], int(r["corrections"])): float(r["dice"]) for r in csv.DictReader(file)}
    assert dice["clicks", 0] == dice["slices", 0] < min(dice["clicks", 5], dice["slices", 5]) - 0.02
    assert (tmp_path / "out/corrections.png").read_bytes().startswith(b"\x89PNG")
