import os
from types import SimpleNamespace

import gymnasium
import numpy as np
import pygame
import pytest
from highway_env.vehicle.behavior import IDMVehicle

from drive_risk import make_env
from drive_risk.sim.isolation import SHARED_CONSTANTS

BACKENDS = ("compiled", "highway-env")


def constants():
    return [getattr(IDMVehicle, name) for name in SHARED_CONSTANTS]


@pytest.fixture
def clean_process(monkeypatch):
    for name, value in zip(SHARED_CONSTANTS, (10.0, 3.0, -5.0), strict=True):
        monkeypatch.setattr(IDMVehicle, name, value)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_plain_intersection_does_not_change_our_highway(clean_process, backend):
    gymnasium.make("intersection-v0")
    assert constants() == [7, 6, -3]
    env = make_env("highway-fast-v0", backend=backend)
    env.reset(seed=8)
    crashed = [env.step(1)[2] for _ in range(16)]
    assert crashed == [False] * 15 + [True]  # as in a fresh process
    assert constants() == [7, 6, -3]


@pytest.mark.parametrize("backend", BACKENDS)
def test_our_intersection_leaves_the_process_alone(clean_process, backend):
    env = make_env("intersection-aggressive", backend=backend, render_mode="rgb_array")
    env.reset(seed=0)
    env.step(1)
    env.render()
    assert constants() == [10, 3, -5]


def test_both_backends_draw_the_same_picture_even_under_the_dummy_driver(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    pictures = []
    for backend in BACKENDS:
        env = make_env("highway-fast-v0", backend=backend, render_mode="rgb_array")
        env.reset(seed=1)
        env.step(0)
        pictures.append(env.render())
        env.close()
    assert len(np.unique(pictures[0].reshape(-1, 3), axis=0)) > 3
    np.testing.assert_array_equal(*pictures)


@pytest.mark.parametrize("backend", BACKENDS)
def test_pictures_are_drawn_where_sdl_has_no_offscreen_driver(backend, monkeypatch):
    def start_as_on_windows(start=pygame.display.init):
        if os.environ.get("SDL_VIDEODRIVER") == "offscreen":
            raise pygame.error("offscreen not available")
        start()

    monkeypatch.setattr("drive_risk.sim.isolation.sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(pygame.display, "init", start_as_on_windows)
    monkeypatch.setenv("SDL_VIDEODRIVER", "offscreen")
    env = make_env("highway-fast-v0", backend=backend, render_mode="rgb_array")
    env.reset(seed=1)
    assert env.render().any()
    assert os.environ["SDL_VIDEODRIVER"] == "offscreen"
    env.close()


def test_a_users_constant_is_told_from_a_plain_intersections(clean_process, monkeypatch):
    def seen():
        found = make_env("highway-fast-v0").batch.blueprint.driver_constants
        return [found[name] for name in SHARED_CONSTANTS]

    monkeypatch.setattr(IDMVehicle, "COMFORT_ACC_MAX", 6)
    assert seen() == [10, 6, -5]
    gymnasium.make("intersection-v2", config={"initial_vehicle_count": 0})
    IDMVehicle.DISTANCE_WANTED = 20
    assert (seen(), constants()) == ([20, 3, -5], [20, 6, -3])
