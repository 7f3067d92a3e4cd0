import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("FOLDSAFE_DEVICE", "cpu")
if "PYTEST_XDIST_WORKER" in os.environ:  # each process has one core
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def scratch_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FOLDSAFE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    if "FOLDSAFE_DATA" not in os.environ:
        pytest.skip("FOLDSAFE_DATA does not name a folder with the public data sets")
    return Path(os.environ["FOLDSAFE_DATA"]).resolve()


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """The label table of a small synthetic set, which lies beside it. Copy it before changing anything."""
    from foldsafe.data.synthetic import draw_dataset

    return draw_dataset(tmp_path_factory.mktemp("data") / "drawn", patients=24, side=128)


@pytest.fixture(scope="session")
def finished(drawn, tmp_path_factory):
    """A whole study of that set with both of our recipes."""
    import foldsafe

    out = tmp_path_factory.mktemp("runs") / "finished"
    return foldsafe.study(drawn.parent, drawn, recipe=["default", "fast"], folds=3, out=out)
