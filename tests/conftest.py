import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLICEWISE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SLICEWISE_TEST_DATA")
    if not folder:
        pytest.skip("SLICEWISE_TEST_DATA does not name the folder of real scans")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    from slicewise.cohorts.demo import write_demo_cohort

    return write_demo_cohort(tmp_path_factory.mktemp("phantoms"), "tumours", patients=30, seed=5)


@pytest.fixture(scope="session")
def tiny_timm(tmp_path_factory):
    """Flags for one of timm's test networks, with weights from a file, so that nothing is downloaded."""
    import timm
    import torch

    def flags(name="test_vit"):
        torch.manual_seed(0)
        path = tmp_path_factory.mktemp("timm") / "weights.pth"
        torch.save(timm.create_model(name).state_dict(), path)
        return ["--model.encoder", name, "--model.weights", path, "--model.depths", "null", "--data.size", "[64, 64]"]

    return flags
