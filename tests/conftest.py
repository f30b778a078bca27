import pytest
import torch
from hypothesis import settings

import slide_files
from support import tissue

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=20)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture
def slide(tmp_path):
    """An Aperio slide of 700×500 with a label: tissue on the left, glass on the right."""
    return slide_files.svs(tmp_path / "case-4711.svs", tissue(700, 500, glass_from=380))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.ome.tiff"
