import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from stable_baselines3 import PPO
from stable_baselines3.common.utils import obs_as_tensor

from drive_risk import Sentinel, evaluate, make_vec_env
from drive_risk.errors import InputError
from drive_risk.wrappers import StaticCVaR
from drive_risk.wrappers.threshold import (
    ThresholdSearch,
    read_threshold,
    space_with_threshold,
    with_threshold,
)

SPACES = [
    spaces.Box(-1, 1, (3,)),
    spaces.Box(-1, 1, (4, 3), np.float64),
    spaces.Box(-1, 1, (2, 4, 3)),
    spaces.Discrete(3),
    spaces.MultiDiscrete([2, 3]),
    spaces.MultiBinary(2),
    spaces.Dict(a=spaces.Box(-1, 1, (3,)), z=spaces.Discrete(2)),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_any_space_carries_a_threshold_that_can_be_read_back(space):
    thresholds, wider = np.array([-1e6, -0.3, 0, 40]), space_with_threshold(space)
    shown = with_threshold(batch_space(space, 4).sample(), thresholds, space)
    assert all(wider.contains(row) for row in iterate(batch_space(wider, 4), shown))
    assert read_threshold(obs_as_tensor(shown, "cpu")).numpy() == pytest.approx(thresholds, rel=1e-5)


def test_the_search_escapes_a_threshold_that_confirms_itself():
    """Aiming below 5 always earns 1, whose quantile is below 5 again. Aiming higher mostly earns 8."""
    np.random.seed(0)
    search = ThresholdSearch(0.5, 1.0)
    search.n_episodes = 10_000
    search.record(np.array([0.0, 0.0, 0.0]), np.array([1.0, 1.0, 8.0]))
    assert search.best == 1
    for _ in range(40):
        starts = search.draw(100)
        search.record(starts, np.where(starts < 5, 1, np.where(np.random.random(100) < 0.1, 0, 8)))
    assert search.best == 8


def test_a_newer_state_is_refused():
    search = ThresholdSearch(0.5, 1.0)
    with pytest.raises(InputError, match="newer"):
        search.load_state_dict(search.state_dict() | {"version": 2})


def drive(model):
    return evaluate(model, "overtaking", episodes=16, n_threads=1).episodes


def traffic():
    return make_vec_env("overtaking", 8, n_threads=1)


def test_a_static_sentinel_drives_the_same_when_loaded_without_its_env(tmp_path):
    model = Sentinel("MlpPolicy", traffic(), objective="static", batch_size=16, seed=0).learn(400)
    model.save(tmp_path / "model")
    assert model.search.best != 0 and drive(Sentinel.load(tmp_path / "model")).equals(drive(model))


def test_a_model_that_holds_no_threshold_is_refused_until_its_env_is_given_one(tmp_path):
    trained, fresh = StaticCVaR(traffic(), 0.25), StaticCVaR(traffic(), 0.25)
    model = PPO("MlpPolicy", trained, n_steps=32, n_epochs=1, seed=0, device="cpu").learn(256)
    model.action_space = trained.venv.action_space  # as the first release saved it
    model.save(tmp_path / "model")
    with pytest.raises(InputError, match="wrapped alike"):
        drive(PPO.load(tmp_path / "model"))
    with pytest.raises(InputError, match="take_over"):
        drive(PPO.load(tmp_path / "model", fresh))
    fresh.load_state_dict(trained.state_dict())
    assert drive(PPO.load(tmp_path / "model", fresh)).equals(drive(model))


def test_the_threshold_does_not_hold_back_a_learner_that_reaches_for_it():
    """This learner gains a little with each batch, as far as its threshold asks for more than it gets."""
    rng, search, skill = np.random.default_rng(0), ThresholdSearch(0.25, 1.0), 20.0
    np.random.seed(0)
    for _ in range(400):
        starts, returns = search.draw(10), skill * rng.uniform(0.5, 1.5, 10)
        search.record(starts, returns)
        skill = min(skill * (1 + 0.02 * np.mean(starts > returns)), 500)
    assert skill == 500
    for _ in range(600):  # once it has stopped improving, the threshold is the quantile again
        search.record(search.draw(10), rng.uniform(250, 750, 10))
    assert search.best == pytest.approx(375, abs=25)
