import numpy as np
import pytest
from scipy import stats

from drive_risk import evaluate, make_env
from drive_risk.envs.batch import Batch
from drive_risk.envs.scenario import load_scenario
from drive_risk.envs.view import FEATURES, view_scale
from drive_risk.errors import InputError

IDLE = 1
ALL_ERRORS = "position_noise = 0.7\nspeed_noise = 0.4\ndropout = 0.2\nlatency = { uniform = [0.1, 1.6] }"
Y, AHEAD, VX = map(FEATURES.index, ("y", "ahead", "vx"))
IMAGE = """type = "GrayscaleObservation"
observation_shape = [64, 32]
stack_size = 2
weights = [0.3, 0.6, 0.1]"""


@pytest.fixture
def sensed(tmp_path):
    def write(sensing, head='extends = "overtaking"'):
        path = tmp_path / "sensed.toml"
        path.write_text(f"{head}\n[sensing]\n{sensing}\n")
        return load_scenario(path)

    return write


def stock(base, observation=None):
    config = f"\n[config.observation]\n{observation}" if observation else ""
    return f'base = "{base}"\nstock = true{config}'


def play(scenario, n, steps, backend="auto"):
    batch = Batch(scenario, n, backend=backend, n_threads=1)
    first = batch.reset(seeds=range(n))
    return batch, np.array([first, *(batch.step([IDLE] * n).obs for _ in range(steps))])


def metres(views, road="two-way"):
    return views[..., :-1] * view_scale(road)


@pytest.mark.parametrize("latency", [0.03, 0.2, 0.3, 1.0, 2.5])
def test_other_cars_are_seen_where_they_were_that_long_ago(sensed, latency):
    batch = Batch(sensed(f"latency = {latency}"), 1, record=True)
    batch.reset(seeds=[3])
    frames = batch.frames(0)
    for _ in range(4):
        seen = metres(batch.step([4]).obs[0])
        frames = frames + batch.frames(0)
    times, ego = np.arange(len(frames)) / 15, frames[-1][frames[-1]["is_ego"]][0]
    cars = range(1, len(frames[0]))
    then = [np.interp(4 - latency, times, [frame["x"][car] for frame in frames]) - ego["x"] for car in cars]
    expected = sorted((x for x in then if abs(x) < 150), key=abs)
    assert len(expected) >= 2
    assert seen[1 : 1 + len(expected), FEATURES.index("x")] == pytest.approx(expected, abs=1e-3)
    assert seen[0, VX] == pytest.approx(ego["speed"], abs=1e-4)


def test_before_the_start_cars_are_taken_to_have_kept_their_speed(sensed):
    true, late = (metres(play(s, 1, 1)[1][:, 0, 1:]) for s in ("overtaking", sensed("latency = 1.5")))
    first = true[0][true[0, :, VX] > 0][0]
    for step, seconds in enumerate((-1.5, -0.5)):
        seen = late[step][late[step, :, VX] > 0][0]
        own_way = play("overtaking", 1, step)[0].facts()["distance"][0]
        assert seen[VX] == first[VX]
        assert seen[AHEAD] == pytest.approx(first[AHEAD] + seconds * first[VX] - own_way, abs=1e-3)


def test_noise_is_normal_with_the_given_spread_and_new_in_every_step(sensed):
    true = metres(play("overtaking", 1000, 1)[1])
    noisy = metres(play(sensed("position_noise = 0.5\nspeed_noise = 0.25"), 1000, 1)[1])
    assert np.array_equal(noisy[:, :, 0], true[:, :, 0])
    errors = (noisy - true)[:, :, 1]
    same_car = np.abs(errors[..., VX]).max(0) < 5
    errors = errors[:, same_car][..., [AHEAD, Y, VX]] / [0.5, 0.5, 0.25]
    columns = errors.transpose(0, 2, 1).reshape(6, -1)
    assert same_car.mean() > 0.95
    assert min(stats.kstest(column, "norm").pvalue for column in columns) > 0.001
    assert np.abs(np.corrcoef(columns) - np.eye(6)).max() < 0.11


def test_cars_are_missed_at_the_given_rate(sensed):
    true, thinned = (play(s, 1000, 1)[1][:, :, 1:, 0].sum() for s in ("overtaking", sensed("dropout = 0.3")))
    assert thinned / true == pytest.approx(0.7, abs=0.02)


def test_the_traffic_and_the_metrics_stay_on_the_true_state(sensed):
    def idle(obs):
        return np.full(len(obs), IDLE)

    true, blind = (evaluate(idle, s, episodes=50).episodes for s in ("overtaking", sensed(ALL_ERRORS)))
    assert true.equals(blind[true.columns])


def test_the_baselines_drive_on_the_sensors(sensed):
    seeing, blind = (evaluate("rule-based", s, episodes=100) for s in ("overtaking", sensed("dropout = 1")))
    assert seeing.collision_rate.value < 0.1 and blind.collision_rate.value > 0.9


@pytest.mark.parametrize(
    "head",
    [
        'extends = "merge"',
        'extends = "intersection-classic"',
        stock("merge-v0"),
        stock("highway-fast-v0", 'type = "Kinematics"\norder = "shuffled"'),
        stock("highway-fast-v0", 'type = "OccupancyGrid"'),
        stock("highway-fast-v0", 'type = "LidarObservation"'),
        stock("two-way-v0"),
    ],
)
def test_every_backend_senses_the_same(sensed, head):
    scenario = sensed(ALL_ERRORS, head)
    ours = play(scenario, 2, 3)[1]
    for backend in ("hybrid", "highway-env"):
        np.testing.assert_allclose(play(scenario, 2, 3, backend)[1], ours, atol=1e-4)
    assert not np.allclose(play(sensed("latency = 0", head), 2, 3)[1], ours, atol=1e-3)


def test_an_image_shows_only_what_was_sensed(sensed):
    head = stock("highway-fast-v0", IMAGE + "\nscaling = 0.5")
    true, blind = (play(sensed(f"dropout = {share}", head), 1, 2)[1][:, 0] for share in (0, 1))
    empty = play(sensed("", head + "\n[config]\nvehicles_count = 0"), 1, 2)[1][:, 0]
    assert np.array_equal(blind, empty) and not np.array_equal(blind, true)


@pytest.mark.parametrize("backend", ["compiled", "hybrid"])
def test_a_copy_senses_what_its_original_does(sensed, backend):
    batch, seen = play(sensed(ALL_ERRORS), 3, 2, backend)
    twin = batch.copy([2, 0])
    assert np.array_equal(twin.view(), seen[-1, [2, 0], :, :-1])
    assert np.array_equal(twin.step([IDLE] * 2).obs, batch.step([IDLE] * 3).obs[[2, 0]])


def test_an_imagined_world_has_no_car_that_was_missed(sensed):
    batch, _ = play(sensed("dropout = 1"), 4, 1)
    world = batch.imagine(None, np.arange(4))
    for cars in map(world.state.cars_of, range(4)):
        assert np.abs(cars["x"][1:] - cars["x"][0]).min(initial=np.inf) > 140
    assert not world.step([IDLE] * 4).obs[:, 1:].any()


def test_an_episode_senses_alike_in_any_slot():
    env = make_env("intersection-robust")
    alone = [env.reset(seed=2)[0], env.step(IDLE)[0]]
    assert np.array_equal(play("intersection-robust", 3, 1)[1][:, 2], alone)


@pytest.mark.parametrize(
    ("sensing", "head", "message"),
    [
        ("latency = -0.1", 'extends = "highway"', "latency must lie between 0.0 and 5.0"),
        ("dropout = 20", 'extends = "highway"', "dropout must lie between 0.0 and 1.0"),
        ("noise = 1", 'extends = "highway"', "noise"),
        ("latency = 0.1", stock("parking-v0"), "does not work with a KinematicsGoal observation"),
    ],
)
def test_what_cannot_be_sensed_is_refused(sensed, sensing, head, message):
    with pytest.raises(InputError, match=message):
        sensed(sensing, head)
