"""Write the synthetic stands in timber/ and the synthetic GNSS points in heights/, placed at Pu'er."""

import sys
from pathlib import Path

import numpy as np

from forestmass.tables import write_table

CENTRE = np.array([100.97, 22.79])


def stands(count, rng):
    dbh = rng.uniform(10, 38, count)
    height = 1.3 + 27 * (1 - np.exp(-0.045 * dbh)) * rng.lognormal(0, 0.11, count)
    density = 950 * (dbh / 15) ** -1.7 * rng.lognormal(0, 0.25, count)
    volume = 0.47 * density * np.pi * (dbh / 200) ** 2 * height
    return {
        "stand": [f"S{number:03}" for number in range(1, count + 1)],
        "dbh": dbh.round(1),
        "height": height.round(1),
        "density": density.round().astype(int),
        "volume": volume.round(1),
    }


def outturn(stand, rng):
    """Commercial timber levels off with size, and moves from small logs through medium to large ones."""
    size = stand["dbh"] * (stand["height"] / 18) ** 0.3 * rng.lognormal(0, 0.04, len(stand["dbh"]))
    commercial = 0.8 * (1 - np.exp(-size / 11)) + rng.normal(0, 0.015, len(size))
    large, not_small = (1 / (1 + np.exp((middle - size) / 3.5)) for middle in (33, 22))
    shares = {"large": np.where(large < 0.02, 0, large), "medium": not_small - large, "small": 1 - not_small}
    return {name: (commercial * share).round(3) for name, share in shares.items()}


def true_anomaly(lon, lat):
    """A tilted plane with a mountain's bump and a valley's trough, in metres."""
    east, north = (lon - CENTRE[0]) * 102.7, (lat - CENTRE[1]) * 110.7
    bump = 0.22 * np.exp(-((east - 5) ** 2 + (north - 4) ** 2) / 90)
    return -36.95 + 0.021 * east + 0.012 * north + bump + 0.06 * np.sin(east / 6 - north / 9)


def points(prefix, count, reach_deg, rng):
    lon, lat = (CENTRE + rng.uniform(-reach_deg, reach_deg, (count, 2))).round(7).T
    normal = rng.uniform(900, 2100, count)
    return {
        "point": [f"{prefix}{number:02}" for number in range(1, count + 1)],
        "lon": lon,
        "lat": lat,
        "ellipsoidal_height": (normal + true_anomaly(lon, lat) + rng.normal(0, 0.008, count)).round(3),
        "normal_height": normal.round(3),
    }


def main(folder):
    rng = np.random.default_rng(2009)
    felled = stands(150, rng)
    tables = {
        "timber/stands.csv": felled | outturn(felled, rng),
        "timber/new_stands.csv": stands(12, rng),
        "heights/control.csv": points("C", 40, 0.15, rng),
        "heights/check.csv": points("K", 10, 0.11, rng),
        "heights/new_points.csv": points("P", 12, 0.15, rng),
    }
    del tables["heights/new_points.csv"]["normal_height"]
    for name, columns in tables.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_table(folder / name, columns)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
