import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
import pandas as pd
import pytest
from highway_env.envs import HighwayEnvFast
from PIL import Image, ImageColor, ImageSequence

from drive_risk import Sentinel, evaluate, make_vec_env
from drive_risk.envs.batch import Batch
from drive_risk.errors import InputError
from drive_risk.report import dashboard, write_replay

SLOWER = 4
SHORT = {"duration": 2}


def test_a_gif_shows_the_evaluated_episode_in_real_time(tmp_path):
    played = write_replay(tmp_path / "a.gif", "reckless", "intersection", seed=3, config=SHORT)
    evaluated = evaluate("reckless", "intersection", episodes=1, seed=3, config=SHORT, n_threads=1)
    pd.testing.assert_frame_equal(played.episodes, evaluated.episodes)
    with Image.open(tmp_path / "a.gif") as gif:
        frames = [
            (frame.info["duration"], np.array(frame.convert("RGB"))) for frame in ImageSequence.Iterator(gif)
        ]
    assert len(frames) == 30 and sum(duration for duration, _ in frames) == 2000 + 2000
    roads = [pixels[dashboard.CAPTION_HEIGHT :] for _, pixels in frames]
    assert (roads[0] != roads[-1]).any()


def test_an_mp4_lasts_as_long_as_the_episode_and_its_last_frame(tmp_path):
    write_replay(tmp_path / "a.mp4", "reckless", "highway", seed=0, config=SHORT)
    with imageio.get_reader(tmp_path / "a.mp4") as video:
        assert video.get_meta_data()["duration"] == pytest.approx(4, abs=0.05)
        assert video.get_data(0).std() > 10


def test_sentinel_gets_a_panel_beside_the_road(tmp_path):
    model = Sentinel("MlpPolicy", make_vec_env("intersection", n_threads=1), buffer_size=100, seed=0)
    write_replay(tmp_path / "a.gif", model, "intersection", seed=0, config={"duration": 1})
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.width == 600 + dashboard.PANEL_WIDTH


def test_the_panel_draws_the_chosen_action_where_its_mass_is():
    probs = np.zeros((2, 1, 10))
    probs[0, 0, 0] = probs[1, 0, 9] = 1
    outlook = dashboard.Outlook(np.arange(10.0), probs, np.array([4.0, 5.0]))
    pixels = np.array(dashboard.panel((400, 400), outlook, ["a", "b"], chosen=1))
    rows, columns = np.nonzero((pixels == ImageColor.getrgb(dashboard.CHOSEN)).all(axis=-1))
    assert np.median(rows) > 200 and np.median(columns) > 340


def test_imposed_disturbances_change_the_episode(tmp_path):
    names = Batch("overtaking-hazards", 1, n_threads=1).disturbance_names
    speeds = [
        write_replay(
            tmp_path / "a.gif",
            lambda obs: [SLOWER],
            "overtaking-hazards",
            seed=0,
            config=SHORT,
            disturbances=[names.index(name)] * 2,
        ).mean_speed.value
        for name in ("none", "lost_command")
    ]
    assert speeds[1] > speeds[0] + 1


def test_mistakes_leave_no_file(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"\.gif or \.mp4"):
        write_replay(tmp_path / "a.avi", "reckless", "highway", seed=0)
    with pytest.raises(InputError, match="seed"):
        write_replay(tmp_path / "a.gif", "reckless", "highway", seed=-1)
    monkeypatch.setattr(Batch, "render", lambda *_: np.zeros((150, 600, 3), np.uint8))
    with pytest.raises(InputError, match="blank frame"):
        write_replay(tmp_path / "a.gif", "reckless", "highway", seed=0)
    assert not list(tmp_path.iterdir())


def test_an_env_without_traffic_is_filmed_by_its_own_render(tmp_path):
    env = gym.make("CartPole-v1", render_mode="rgb_array")
    env.reset(seed=3)
    steps = 1
    while not env.step(0)[2]:
        steps += 1
    unlit = gym.make("CartPole-v1")
    for given in ("CartPole-v1", unlit):
        result = write_replay(tmp_path / "a.gif", lambda obs: [0], given, seed=3)
        with Image.open(tmp_path / "a.gif") as gif:
            milliseconds = sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif))
            assert steps == result.returns[0] == (milliseconds - 2000) / 20
            last = np.array(gif.convert("RGB"), float)[dashboard.CAPTION_HEIGHT :]
        assert np.abs(last - env.render()).mean() < 1
    assert unlit.render_mode is None


def test_a_gif_keeps_colours_that_only_late_frames_have(tmp_path):
    colours = np.random.default_rng(0).integers(256, size=(70, 3), dtype=np.uint8)
    env, pictures = gym.make("MountainCar-v0", max_episode_steps=len(colours)), iter(colours)
    env.unwrapped.render = lambda: np.tile(next(pictures), (40, 40, 1))
    write_replay(tmp_path / "a.gif", lambda obs: [0], env, seed=0)
    with Image.open(tmp_path / "a.gif") as gif:
        corner = (0, dashboard.CAPTION_HEIGHT)
        shown = [frame.convert("RGB").getpixel(corner) for frame in ImageSequence.Iterator(gif)]
    assert np.abs(np.array(shown) - colours).max() < 16


def test_an_env_that_cannot_draw_is_refused(tmp_path):
    env = gym.make("CartPole-v1")
    env.unwrapped.metadata = {}
    with pytest.raises(InputError, match="draws no pictures"):
        write_replay(tmp_path / "a.gif", lambda obs: [0], env, seed=0)
    assert not list(tmp_path.iterdir())


class OwnRoad(HighwayEnvFast):
    pass


@pytest.mark.parametrize("make", [lambda config: gym.make("highway-fast-v0", config=config), OwnRoad])
def test_a_replay_steps_the_users_wrappers(tmp_path, make):
    def braking():
        env = make(SHORT | {"vehicles_count": 3})
        return gym.wrappers.TransformAction(env, lambda action: SLOWER, env.action_space)

    played = write_replay(tmp_path / "a.gif", lambda obs: [3], braking, seed=0)
    assert played.mean_speed.value < 22
    with Image.open(tmp_path / "a.gif") as gif:
        assert np.array(gif.convert("RGB"))[dashboard.CAPTION_HEIGHT :].std() > 10
