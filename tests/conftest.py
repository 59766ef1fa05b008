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
