"""How an output was made, as other versions of wsisr wrote it down."""

from dataclasses import asdict

import pytest

from support import ROOT
from wsisr.provenance import Provenance
from wsisr.writing.finished import read_provenance

MADE = read_provenance(ROOT / "tests" / "stored" / "1" / "out.ome.tiff")


def test_a_field_with_a_default_may_be_missing_and_an_unknown_one_is_ignored():
    table = asdict(MADE) | {"of a later version": 1}
    del table["notice"]
    assert Provenance.parse(table) == MADE


@pytest.mark.parametrize("change", [{"scale": "2"}, {"region": [0, 0, 5]}, {"source_coding": "cmyk"}])
def test_a_value_of_the_wrong_kind_is_refused(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        Provenance.parse(asdict(MADE) | change)
