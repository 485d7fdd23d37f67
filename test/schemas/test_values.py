"""Values as people type them."""

import pytest
from marshmallow import ValidationError

from reqmgr.model.parameters import PARAMETERS
from reqmgr.schemas.values import normalised

SITES = ["T1_XX_A", "T2_XX_B"]


@pytest.mark.parametrize(
    ("name", "typed", "clean"),
    [
        ("Memory", " 4e3 ", 4000),
        ("Memory", "+1000.0", "+1000"),
        ("Memory", "", None),
        ("Multicore", "4.0", 4),
        ("RequestPriority", "102001.9", 102001),
        ("Team", 7, "7"),
        ("TrustSitelists", " TRUE", True),
        ("Dashboard", "Reprocessing", "reprocessing"),
        ("SiteWhitelist", "T1_XX_A; T2_XX_B\r\n", SITES),
        ("SiteWhitelist", "['T1_XX_A', 'T2_XX_B']", SITES),
        ("SiteWhitelist", ["T1_XX_A ", "T2_XX_B", "T1_XX_A"], SITES),
        ("RunWhitelist", "7, 8", [7, 8]),
        ("RunWhitelist", 7, [7]),
        ("LumiList", '{"9": [[5, 8], ["1", 4]], "07": [[2, 2]]}', {"7": [[2, 2]], "9": [[1, 8]]}),
        ("MergedLFNBase", "/store/mc/", "/store/mc"),
        ("GPUParams", "null", None),
    ],
)
def test_loose_spellings_give_the_clean_value(name, typed, clean):
    assert normalised(typed, PARAMETERS[name]) == clean


@pytest.mark.parametrize(
    ("name", "typed", "cause"),
    [
        ("Memory", True, "a number"),
        ("Memory", "4GB", "in MB"),
        ("Memory", "4,000", "without commas"),
        ("Memory", "1_000", "a number"),
        ("Memory", "nan", "a number"),
        ("Memory", 1e30, "from 1 to 10000000"),
        ("Multicore", 2.9, "a whole number"),
        ("RequestString", "two words", "no spaces"),
        ("GlobalTag", "one\ntwo", "one line"),
        ("SplittingAlgo", "LumiBase", "did you mean LumiBased"),
        ("LumiList", {"7": [[9, 1]]}, "first is not after its last"),
        ("GPUParams", {"GPUMemoryMB": 1}, "CUDARuntime"),
        ("Override", {"_internal_name": 1}, "letters and digits"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(name, typed, cause):
    with pytest.raises(ValidationError, match=cause):
        normalised(typed, PARAMETERS[name])
