from pathlib import Path

import pytest

import MultiOrganSegLib as mos

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def real_data():
    if not SHARED.is_dir():
        pytest.skip("needs the real scans in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def prostate_model():
    return mos.load_model("prostate-mr")


@pytest.fixture(scope="session")
def synthetic():
    """The synthetic T2 scan and its true labels."""
    return mos.synthetic_scan()


@pytest.fixture(scope="session")
def synthetic_result(synthetic, prostate_model):
    return mos.segment(synthetic[0], prostate_model)
