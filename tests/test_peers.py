"""The comparison's own mathematics, and the peers' share in Sentinel's training."""

import numpy as np
import pytest
import torch

from benchmarks.peers.learners import SharingDQN, SharingQRDQN, acting_on
from benchmarks.peers.margins import point_at, share
from benchmarks.peers.runs import LEARNERS, settings_of, trained
from drive_risk import make_vec_env

CURVE = np.array([[[0.9, 0.04], [0.8, 0.02], [0.6, 0.01]]])


@pytest.mark.parametrize(
    ("level", "point"),
    [(0.95, (0.9, 0.04)), (0.85, (0.85, 0.03)), (0.65, (0.65, 0.0125)), (0.5, (0.6, 0.01))],
)
def test_a_level_is_met_by_mixing_two_rules(level, point):
    assert point_at(CURVE, level) == pytest.approx(point)


def test_the_interval_of_a_share_holds_the_truth():
    rng, peer, held = np.random.default_rng(0), np.array([[[0.85, 0.06]]]), 0
    for _ in range(300):
        ours, theirs = (mean * rng.normal(1, (0.005, 0.2), (3, 1, 2)) for mean in (CURVE, peer))
        _, low, high = share(ours, theirs, 0.85)
        held += low < 0.5 < high
    assert 0.92 < held / 300 < 0.995


def small(algorithm, **arguments):
    env = make_vec_env("intersection", 8, seed=0, n_threads=1)
    return algorithm(
        "MlpPolicy", env, learning_rate=0.0, buffer_size=999, n_steps=1, gamma=0.9, seed=0, **arguments
    )


def test_qrdqn_is_bold_at_first_and_can_act_on_its_tail():
    model = small(SharingQRDQN, optimistic_fraction=0.5, policy_kwargs={"n_quantiles": 2})
    bold, best, safe = [-3.0, 4], [0.0, 2], [0.5, 0.5]
    for network in (model.quantile_net, model.quantile_net_target):
        network.quantile_net[-1].weight.data[:] = 0
        network.quantile_net[-1].bias.data[:] = torch.tensor([bold, best, safe]).T.flatten()
    seen = model.env.reset()
    for remaining, action, quantiles in ((1.0, 0, bold), (0.5, 1, best)):
        model._current_progress_remaining = remaining
        assert model.scores(torch.as_tensor(seen))[0].argmax() == action
        assert model.quantile_net_target(torch.as_tensor(seen))[0].flatten().tolist() == quantiles
    assert [acting_on(model, rule)(seen)[0] for rule in ("mean", "cvar:0.5")] == [1, 2]


def test_dqn_samples_a_milder_penalty_than_it_stores():
    buffer = small(SharingDQN, penalty_warmup=1.0, train_freq=25).learn(400).replay_buffer
    buffer.scale, stored = 0.25, buffer.rewards.min()
    rewards = buffer.sample(5000).rewards
    assert (
        stored < -2.9 and rewards.min() == pytest.approx(stored / 4) and rewards.max() == buffer.rewards.max()
    )


@pytest.mark.filterwarnings("ignore::drive_risk.wrappers.Parked")
@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_of_the_comparison_stops_by_the_clock(learner):
    assert trained("highway", learner, settings_of("highway", learner)[0], 0, 1e-6).num_timesteps <= 1024
