import os
from importlib.util import find_spec
from pathlib import Path

import pytest
import SimpleITK as sitk

import MultiOrganSegLib as mos
from MultiOrganSegLib._util.kernels import usable_builds
from MultiOrganSegLib.cli import main
from support.phantoms import PELVIS_CT, write_dataset

TESTING = Path(__file__).resolve().parent
SHARED = TESTING.parents[1] / "shared" / "data"
# The extension, and the parts of the library that lean most on the packages that Slicer ships.
ON_SLICERS_VERSIONS = (
    "extension",
    "imaging",
    "io/dicom/test_export.py",
    "io/dicom/test_series.py",
    "io/test_labels.py",
    "model/test_released_formats.py",
    "results/test_measurements.py",
)

# Each takes a minute or more. Begun last, one would leave the other cores idle.
SLOWEST = ("test_installing", "test_packaging", "test_networks", "test_training", "test_evaluation")

collect_ignore = [] if find_spec("slicer") else ["extension"]


def pytest_itemcollected(item):
    listed = any(item.path.is_relative_to(TESTING / name) for name in ON_SLICERS_VERSIONS)
    if listed or "slicer" in item.fixturenames:
        item.add_marker("slicer")
    if "build" in item.fixturenames:
        item.add_marker("kernel")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in SLOWEST)


@pytest.fixture(scope="session")
def slicer():
    return pytest.importorskip("slicer", reason="needs slicer-core, and so Python 3.12")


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


@pytest.fixture(scope="session")
def synthetic_file(synthetic, tmp_path_factory):
    path = tmp_path_factory.mktemp("scan") / "t2.nii.gz"
    sitk.WriteImage(synthetic[0], path)
    return path


@pytest.fixture(scope="session")
def pelvis_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pelvis")
    return write_dataset(folder, PELVIS_CT, 8, reference="Phantoms", licence="CC0")


@pytest.fixture(scope="session")
def pelvis_model(pelvis_folder, tmp_path_factory):
    """It is trained once for all of a run's processes."""
    from filelock import FileLock

    own = tmp_path_factory.getbasetemp()
    path = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "pelvis.mosm"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            mos.save_model(mos.train(pelvis_folder, mos.Settings(minutes=0.8, method="mla")), path)
    return mos.load_model(path)


@pytest.fixture(scope="session")
def encoder_file(tmp_path_factory):
    """A ResNet-18 with random weights, as far as its third stage."""
    from safetensors.torch import save_file

    from Testing.resnet import random_resnet

    path = tmp_path_factory.mktemp("encoder") / "model.safetensors"
    save_file(random_resnet().state_dict(), path)
    return path


@pytest.fixture
def command(capsys):
    """Run the command line in this process; return its status, output and error text."""

    def run(*arguments):
        status = main.run([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture(params=usable_builds())
def build(request):
    """Each instruction set that this processor can run."""
    return request.param
