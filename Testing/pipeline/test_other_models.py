from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import MultiOrganSegLib as mos
from MultiOrganSegLib.io.dicom import series
from MultiOrganSegLib.pipeline import candidates, stages
from MultiOrganSegLib.pipeline.quality import other_models
from MultiOrganSegLib.pipeline.quality.prior import PRIOR
from support.dicom import write_series
from support.images import array, like

ABDOMEN = "abdomen_mr/images/chaos_01.nii.gz"


@pytest.fixture
def calls(monkeypatch):
    """Counts the costly steps."""
    counts = Counter()

    def count(module, name):
        step = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given: counts.update([name]) or step(*given))

    for name in ("prepare", "check_anatomy"):
        count(stages, name)
    count(candidates, "propose")
    count(series, "read_voxels")
    return counts


def ship(monkeypatch, *models):
    monkeypatch.setattr(other_models, "all_shipped", lambda: list(models))


def variant(model, name, suitability):
    """Return a model with a fixed opinion of every scan."""
    judges = {
        stage: replace(judge, suitability={"constant": suitability})
        for stage, judge in PRIOR.items()
    }
    return replace(model, about=replace(model.about, name=name), judges=judges)


def test_auto_gives_the_named_models_result_and_runs_each_step_once(
    synthetic, synthetic_result, calls
):
    result = mos.segment(synthetic[0], "auto")
    assert result.model.about.name == "prostate-mr"
    assert np.array_equal(array(result.labels), array(synthetic_result.labels))
    assert result.warnings == synthetic_result.warnings
    assert calls == {"prepare": 1, "propose": 1, "check_anatomy": 1}


def test_among_doubtful_models_the_surest_is_taken(synthetic, prostate_model, monkeypatch):
    opinions = {"against": -9.0, "unsure": 0.5, "surer": 0.9}
    ship(monkeypatch, *(variant(prostate_model, *opinion) for opinion in opinions.items()))
    assert mos.Segmenter(synthetic[0], "auto").model.about.name == "surer"
    with pytest.raises(mos.WrongScanError, match=r"\(surer suits it\)"):
        mos.segment(synthetic[0], variant(prostate_model, "mine", -9.0))


def test_values_rule_out_every_model_before_any_stage(synthetic, calls):
    noise = like(synthetic[0], np.random.default_rng(0).rayleigh(100, array(synthetic[0]).shape))
    with pytest.raises(mos.WrongScanError, match=r"no shipped model suits it.*noise") as caught:
        mos.segment(noise, "auto", force=True)
    assert caught.value.option == "model" and not calls


def test_a_refusal_names_the_model_unless_told_not_to(synthetic, calls):
    with pytest.raises(mos.WrongScanError) as caught:
        mos.segment(synthetic[0], "headneck-ct", suggest=False)
    assert "suits" not in str(caught.value) and not calls
    with pytest.raises(mos.WrongScanError, match=r"needs CT \(prostate-mr suits it\)") as caught:
        mos.segment(synthetic[0], "headneck-ct")
    assert caught.value.option == "model"


def test_a_study_is_decoded_once_and_names_its_model(synthetic, tmp_path, calls):
    write_series(synthetic[0], tmp_path / "t2", SeriesNumber=1)
    write_series(synthetic[0], tmp_path / "adc", SeriesNumber=2, SeriesDescription="ADC")
    assert mos.Segmenter(tmp_path, "auto").model.about.name == "prostate-mr"
    assert calls["read_voxels"] == 1
    with pytest.raises(mos.WrongScanError, match=r"holds only MR.*prostate-mr suits it"):
        mos.segment(tmp_path, "headneck-ct")
    with pytest.raises(mos.WrongScanError, match=r"no shipped model suits it.*ADC map"):
        mos.Segmenter(tmp_path, "auto", series=2)


def test_a_study_with_no_plain_choice_asks_for_the_series(synthetic, tmp_path):
    for number, description in enumerate(("ADC", "T2 map"), 1):
        tags = {"SeriesNumber": number, "SeriesDescription": description}
        write_series(synthetic[0], tmp_path / str(number), **tags)
    with pytest.raises(mos.InputError) as caught:
        mos.segment(tmp_path, "auto")
    assert caught.value.option == "series"


def test_the_command_says_which_it_took(command, synthetic_file, tmp_path):
    status, output, _ = command(
        "segment", synthetic_file, "--model", "auto", "-o", tmp_path / "a.nrrd"
    )
    assert status == 0 and output.startswith("Chose prostate-mr;")


def test_a_cohort_gets_a_model_for_each_case(command, real_data, synthetic, tmp_path, calls):
    scans, out = tmp_path / "scans", tmp_path / "out"
    scans.mkdir()
    sitk.WriteImage(synthetic[0], scans / "gland.nii")
    sitk.WriteImage(synthetic[1], scans / "labels_only.nii")
    sitk.WriteImage(sitk.ReadImage(real_data / ABDOMEN), scans / "belly.nii")
    status, output, errors = command("segment", scans, "--model", "auto", "-o", out, "--threads", 1)
    assert status == 2 and errors.count("no shipped model suits it") == 1
    assert "Chose abdomen-mr for 1 of 3" in output and "Chose prostate-mr for 1 of 3" in output
    assert calls["propose"] == 2

    rows = mos.segment_cohort(scans.rename(tmp_path / "moved"), out, "auto", threads=1)
    models = {row["case"]: row.get("model") for row in rows if not row["error"]}
    assert models == {"gland": "prostate-mr", "belly": "abdomen-mr"}
    assert calls["propose"] == 2


@pytest.mark.parametrize(
    "path, given, named",
    [
        (ABDOMEN, "prostate-mr", "abdomen-mr"),
        ("headneck_ct/images/openkbp_002.nii.gz", "prostate-mr", "headneck-ct"),
        ("example_ct/images/example.nii.gz", "headneck-ct", "abdomen-ct"),
        ("prostate_files/dicom/ProstateX-0000_ep2ddifftraDYNDISTADC", "prostate-mr", None),
    ],
)
def test_real_scans_without_tags_name_their_model(real_data, path, given, named):
    with pytest.raises(mos.WrongScanError) as caught:
        mos.segment(mos.read_scan(real_data / path).image, given)
    assert [name for name in mos.shipped_models() if f"{name} suits" in str(caught.value)] == (
        [named] if named else []
    )


def test_only_the_model_that_is_run_searches_the_orientation(
    synthetic, prostate_model, monkeypatch, calls
):
    ship(monkeypatch, *(variant(prostate_model, name, -9.0) for name in ("first", "second")))
    with pytest.raises(mos.WrongScanError, match="does not look like"):
        mos.segment(synthetic[0], variant(prostate_model, "mine", -9.0))
    assert calls["prepare"] == 3 and calls["check_anatomy"] == 1
