"""Which order (accuracy class) of spirit levelling the fitted heights match.

A point meets a limit k if its error is at most k·√L mm, where L is the straight distance in km to the nearest
point that was used for fitting, and at least 1. An order is met if every point meets its limit.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from forestmass.errors import InputError
from forestmass.tables.numeric import Floats

# k by order, from the Chinese standard GB/T 12898:
# for the closure of a route over plain and mountain ground, and the re-check of a section.
LIMITS = {
    "plain": {"third": 12.0, "fourth": 20.0},
    "mountain": {"third": 15.0, "fourth": 25.0},
    "recheck": {"third": 20.0, "fourth": 30.0},
}
RULE = "every |error| <= k*sqrt(L) mm, L the km to the nearest fitting point (at least 1)"


def limits_for(standard: str, own: Sequence[str]) -> dict[str, float]:
    """The k of each order, strictest first: a built-in set, overridden by the user's own.

    >>> limits_for("mountain", ["fifth=30"])
    {'third': 15.0, 'fourth': 25.0, 'fifth': 30.0}
    """
    limits = dict(LIMITS[standard])
    for text in own:
        if not (match := re.fullmatch(r"(.+?) *= *(\d+\.?\d*)", text)):
            raise InputError(f"--limit {text}: give an order's name and its k in mm, such as fifth=30.")
        limits[match[1]] = float(match[2])
    return dict(sorted(limits.items(), key=lambda limit: limit[1]))


def grade(error_m: Floats, distance_km: Floats, limits: Mapping[str, float]) -> dict[str, Any]:
    """The strictest order met (None if none is), the k that would be needed, and the count within each limit.

    >>> grade(np.array([0.030, -0.010]), np.array([4.0, 9.0]), LIMITS["plain"])["order"]
    'fourth'
    """
    needed = 1000 * np.abs(error_m) / np.sqrt(np.maximum(distance_km, 1))
    within = {order: int((needed <= k).sum()) for order, k in limits.items()}
    return {
        "order": next((order for order, count in within.items() if count == len(needed)), None),
        "rule": RULE,
        "k_needed": float(needed.max()),
        "points": len(needed),
        "limits": [{"order": order, "k": k, "within": within[order]} for order, k in limits.items()],
    }


def accuracy(error_m: Floats) -> float:
    """The surveyor's internal or external accuracy, √(Σv² / (n − 1)); NaN for a single point.

    >>> accuracy(np.array([3.0, -4.0]))
    5.0
    """
    return float(np.sqrt(error_m @ error_m / (len(error_m) - 1))) if len(error_m) > 1 else np.nan
