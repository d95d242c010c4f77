import math

import numpy as np
import pytest

from drive_risk.sim.kernels.safety import measure_frame, measure_start, measure_step
from drive_risk.sim.records import CAR, COLLISION_KINDS, FACTS


def table(*poses):
    """Cars from (x, y, heading in degrees, speed); the first is the ego."""
    cars = np.zeros(len(poses), CAR)
    cars["x"], cars["y"], degrees, cars["speed"] = np.transpose(poses)
    cars["cos"], cars["sin"] = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    cars["half_length"], cars["half_width"], cars["is_ego"][0] = 2.5, 1.0, True
    return cars


def started(cars):
    facts = np.zeros(1, FACTS)
    measure_start(facts, cars, 0)
    return facts


@pytest.mark.parametrize(
    ("other", "ttc"),
    [
        ((25, 0, 0, 6), 5.0),  # 20 m between the bumpers, closing at 4 m/s
        ((-15, 0, 0, 15), 2.0),
        ((65, 0, 180, 20), 2.0),
        ((23.5, -23.5, 90, 10), 2.0),  # noses and flanks meet after 20 m each
        ((23.5, -60, 90, 10), math.inf),  # the ego is through first
        ((65, 4, 180, 20), math.inf),
        ((25, 0, 0, 12), math.inf),
    ],
)
def test_time_to_collision(other, ttc):
    cars = table((0, 0, 0, 10), other)
    facts = started(cars)
    measure_step(facts, cars, 0)
    assert facts["ttc"][0] == pytest.approx(ttc)


@pytest.mark.parametrize(
    ("other", "wreck", "kind", "impact_speed"),
    [
        ((4.9, 0, 0, 6), False, "ran into a car", 4),
        ((-4.9, 0, 0, 13), False, "hit from behind", 3),
        ((3, -2, 90, 7.5), False, "crossing", 12.5),
        ((4.9, 0, 180, 20), False, "head-on", 30),
        ((1, 1.9, 0, 11), False, "side-swipe", 1),
        ((4.9, 0, 90, 0), True, "hit a wreck", 10),
    ],
)
def test_collisions_are_classified_at_first_contact(other, wreck, kind, impact_speed):
    cars = table((0, 0, 0, 10), other, (50, 50, 0, 0))
    facts = started(cars)
    cars["crashed"], cars["wreck"] = True, [False, wreck, True]
    measure_frame(facts, cars, 0, True, 0.0, 30.0, 0.1)
    cars["speed"] = 0  # what happens after the contact changes nothing
    measure_frame(facts, cars, 0, True, 0.0, 30.0, 0.1)
    measure_step(facts, cars, 0)
    assert COLLISION_KINDS[facts["collision_kind"][0]] == kind
    assert facts["impact_speed"][0] == pytest.approx(impact_speed)
    assert (facts["other_crashes"][0], facts["braking"][0]) == (1 + wreck, 0)


def test_distance_and_hardest_braking():
    cars = table((0, 0, 0, 10))
    facts = started(cars)
    for speed in (9, 6, 7):
        cars["speed"] = speed
        measure_frame(facts, cars, 0, True, 0.0, 30.0, 0.5)
    assert (facts["distance"][0], facts["braking"][0]) == (12.5, 6)
