import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pyproj import CRS, Transformer

from forestmass.field.coordinates import as_in, fits, look_packed, wrap_longitude


@given(st.floats(-179.9, 180))
def test_longitudes_of_0_to_360(longitude):
    assert_allclose(wrap_longitude(np.array([longitude % 360])), [longitude], atol=1e-9)


@given(st.integers(25, 45), st.floats(-1.5, 1.5), st.floats(19, 53), st.booleans(), st.booleans())
def test_zone_prefixes(zone, offset, latitude, numbers_have_one, crs_has_one):
    """EPSG defines each zone twice, with and without its prefix: PROJ is the reference for both."""
    codes = {True: 4488 + zone, False: 4509 + zone}

    def project(prefixed):
        transformer = Transformer.from_crs(4490, codes[prefixed], always_xy=True)
        return np.array(transformer.transform([3 * zone + offset], [latitude]))

    assert_allclose(
        as_in(*project(numbers_have_one), CRS(codes[crs_has_one])), project(crs_has_one), rtol=0, atol=1e-6
    )


def test_landsat_northings_south_of_the_equator_fit():
    assert fits(np.array([500_000.0]), np.array([-3_900_000.0]), CRS(32655))


def test_decimal_degrees_do_not_look_packed():
    assert not look_packed(np.random.default_rng(0).uniform(22.1, 22.5, 60))
