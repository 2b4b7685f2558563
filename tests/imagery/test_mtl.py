import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forestmass import InputError
from forestmass.imagery.sources.mtl import Mtl
from sample_data import landscape

FORMS = st.sampled_from(["txt", "xml", "json"])
TEXT = landscape.mtl(landscape.SCENE, (46.25, 140.5)).encode()


def written(groups, form, newline="\n"):
    if form == "json":
        return json.dumps({"LANDSAT_METADATA_FILE": groups}).encode()
    group, key = (
        ("<{0}>\n{1}</{0}>\n", "<{0}>{1}</{0}>\n")
        if form == "xml"
        else ("GROUP = {0}\n{1}END_GROUP = {0}\n", "    {0} = {1}\n")
    )
    body = "".join(
        group.format(name, "".join(key.format(*k) for k in keys.items())) for name, keys in groups.items()
    )
    return group.format("LANDSAT_METADATA_FILE", body).replace("\n", newline).encode()


@given(
    form=FORMS,
    newline=st.sampled_from(["\n", "\r\n"]),
    order=st.permutations(range(5)),
    level=st.sampled_from(["L2SP", "L2SR", "L1TP"]),
    elevation=st.floats(1, 90),
    factors=st.lists(st.tuples(st.floats(1e-6, 1e-2), st.floats(-1, 0)), min_size=2, max_size=2),
)
def test_factors_come_from_the_products_own_level_in_any_form_and_order(
    form, newline, order, level, elevation, factors
):
    keys = [{"REFLECTANCE_MULT_BAND_4": scale, "REFLECTANCE_ADD_BAND_4": offset} for scale, offset in factors]
    groups = [
        ("PRODUCT_CONTENTS", {"PROCESSING_LEVEL": level}),
        ("IMAGE_ATTRIBUTES", {"SUN_ELEVATION": elevation, "SUN_AZIMUTH": 0}),
        ("LEVEL2_SURFACE_REFLECTANCE_PARAMETERS", keys[0]),
        ("LEVEL1_PROCESSING_RECORD", {"PROCESSING_LEVEL": "L1TP"}),
        ("LEVEL1_RADIOMETRIC_RESCALING", keys[1]),
    ]
    mtl = Mtl.parse(f"MTL.{form}", written(dict(groups[at] for at in order), form, newline))
    toa = [factor / math.sin(math.radians(elevation)) for factor in factors[1]]
    assert mtl.factors(4) == pytest.approx(toa if level == "L1TP" else factors[0])
    assert mtl.sun == (elevation, 0)


def test_a_cut_file_is_never_read_as_another_number():
    for length in range(TEXT.rindex(b"END_GROUP") + 1):
        with pytest.raises(InputError, match="damaged"):
            Mtl.parse("MTL.txt", TEXT[:length])


@given(FORMS, st.binary(max_size=60) | st.sampled_from([b"[]", b'{"a": 1}', b'{"a": {"b": "c"}}', b"<a/>"]))
def test_any_other_bytes_give_a_message(form, content):
    with pytest.raises(InputError, match=f"MTL.{form}"):
        Mtl.parse(f"MTL.{form}", content).factors(4)


@pytest.mark.parametrize("scale", [b"nan", b"inf", b"0.0", b"NULL", b""])
def test_a_factor_that_is_no_use_is_refused(scale):
    with pytest.raises(InputError, match=r"no reflectance factors|not calibrated"):
        Mtl.parse("MTL.txt", TEXT.replace(b"2.75e-05", scale)).factors(4)


def test_every_real_level_2_mtl_gives_the_level_2_factors(real_data):
    paths = list((real_data / "landsat-c2-l2").rglob("*_MTL.*"))
    assert {path.suffix for path in paths} == {".txt", ".xml", ".json"}
    for path in paths:
        mtl = Mtl.parse(path.name, path.read_bytes())
        assert (mtl.factors(4), mtl.get("LANDSAT_PRODUCT_ID")) == ((2.75e-5, -0.2), path.name[:40])
