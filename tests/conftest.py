import pytest
import torch
from hypothesis import settings

import slide_files
import toys
from support import paper_model, tissue, toy_model
from wsisr.models import registry
from wsisr.writing.formats.registry import FORMATS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=20)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def slide(tmp_path):
    """An Aperio slide of 700×500 with a label: tissue on the left, glass on the right."""
    return slide_files.svs(tmp_path / "case-4711.svs", tissue(700, 500, glass_from=380))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.ome.tiff"


@pytest.fixture
def toy_registered(monkeypatch):
    monkeypatch.setitem(registry.ARCHITECTURES, "toy", eval(toys.ARCHITECTURE, vars(registry)))
    monkeypatch.setitem(FORMATS, "toy", toys.FORMAT)


@pytest.fixture(params=[*registry.SHIPPED, "paper", "toy"])
def any_model(request, tmp_path_factory):
    """What `--model` takes: each shipped name, the STAR-RL paper's architecture, and a toy one."""
    if request.param in registry.SHIPPED:
        return request.param
    if request.param == "toy":
        request.getfixturevalue("toy_registered")
    model = paper_model() if request.param == "paper" else toy_model()
    (path := tmp_path_factory.mktemp("model") / request.param).write_bytes(model.to_bytes())
    return path
