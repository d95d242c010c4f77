import copy

import gymnasium
import highway_env  # noqa: F401
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

from drive_risk import Evaluation, Shield, VecShield, calibrate, evaluate, make_env, make_vec_env, shielded
from drive_risk.errors import InputError
from drive_risk.report import write_report
from drive_risk.report.footage import film
from drive_risk.shield.catalogue import shipped_guardians

SAME = ["seed", "outcome", "length", "overridden"]


class Mirrored(gymnasium.ActionWrapper):
    def action(self, action):
        return 4 - action


class Twice(gymnasium.Wrapper):
    def step(self, action):
        first = self.env.step(action)
        return first if first[2] or first[3] else self.env.step(action)


def drive(env, seed, action, steps=8):
    """The observations and infos of one action, held."""
    played = [env.reset(seed=seed)]
    for _ in range(steps):
        obs, _, terminated, truncated, info = env.step(action)
        played.append((obs, info))
        if terminated or truncated:
            break
    return played


@pytest.mark.parametrize(
    ("name", "action"),
    [("highway-fast-v0", 3), ("merge-v0", 3), ("roundabout-v0", 3), ("intersection-v0", 2)],
)
def test_it_decides_alike_around_plain_highway_env_and_the_engine_and_disturbs_neither(name, action):
    overrides = 0
    for seed in range(2):
        plain, ours = (drive(Shield(make(name)), seed, action)[1:] for make in (gymnasium.make, make_env))
        applied = [info["applied_action"] for _, info in plain]
        assert applied == [info["applied_action"] for _, info in ours]
        assert [info["overridden"] for _, info in plain] == [each != action for each in applied]
        bare = make_env(name)
        bare.reset(seed=seed)
        for (obs, _), each in zip(ours, applied, strict=True):
            np.testing.assert_array_equal(obs, bare.step(each)[0])
        overrides += sum(each != action for each in applied)
    assert overrides


def test_it_is_a_proper_env_that_can_be_copied_and_takes_any_observation():
    env = Shield(make_env("highway-fast-v0", config={"observation": {"type": "OccupancyGrid"}}), penalty=5)
    check_env(Shield(make_env("intersection")), skip_render_check=True)
    env.reset(seed=0)
    twin, rewards = copy.deepcopy(env), {True: [], False: []}
    for _ in range(20):
        allowed, (_, reward, _, _, info) = env.action_masks(), env.step(3)
        assert allowed[3] != info["overridden"] and twin.step(3)[4] == info
        rewards[info["overridden"]].append(reward)
    assert max(rewards[True]) < -3.9 and min(rewards[False]) > 0


def test_every_way_of_shielding_gives_the_same_episodes(flat_out):
    name, options = "highway-fast-v0", {"episodes": 4, "seed": 5}
    expected = evaluate(shielded(flat_out), name, **options).episodes[SAME]
    assert (expected["overridden"] > 0).all()
    subprocesses = SubprocVecEnv([lambda: make_env(name)] * 2, "fork")
    for policy, env in [
        (flat_out, Shield(make_env(name))),
        (flat_out, VecShield(make_vec_env(name, 3))),
        (flat_out, VecFrameStack(VecShield(make_vec_env(name, 3)), 2)),
        (shielded(flat_out), lambda: make_env(name, backend="hybrid")),
        (shielded(flat_out), subprocesses),
        (shielded(lambda obs: np.full(len(obs), 1)), Mirrored(make_env(name))),
    ]:
        np.testing.assert_array_equal(evaluate(policy, env, **options).episodes[SAME], expected)
    subprocesses.close()
    repeated = evaluate(shielded(flat_out), Twice(make_env(name)), **options).episodes
    assert (repeated["outcome"] == "success").all() and (repeated["length"] == 15).all()
    assert evaluate("reckless", Shield(make_env(name)), **options).override_rate.value > 0


@pytest.mark.parametrize("kind", ["ours", "dummy", "subprocesses"])
def test_vec_shield_does_what_a_shield_on_each_env_does(kind):
    name = "roundabout-v0"
    makers = [lambda: gymnasium.make(name), lambda: make_env(name)]
    venv = {
        "ours": lambda: make_vec_env(name, 2),
        "dummy": lambda: DummyVecEnv(makers),
        "subprocesses": lambda: SubprocVecEnv(makers, "fork"),
    }[kind]()
    venv, singles = VecShield(venv, penalty=1), [Shield(make_env(name), penalty=1) for _ in range(2)]
    venv.seed(3)
    venv.reset()
    for index, env in enumerate(singles):
        env.reset(seed=3 + index)
    overrides = 0
    for _ in range(7):
        np.testing.assert_array_equal(
            venv.env_method("action_masks"), [env.action_masks() for env in singles]
        )
        _, rewards, _, infos = venv.step(np.array([3, 3]))
        for env, reward, info in zip(singles, rewards, infos, strict=True):
            _, own_reward, _, _, own = env.step(3)
            assert (info["applied_action"], reward) == (
                own["applied_action"],
                pytest.approx(own_reward, abs=1e-6),
            )
            overrides += info["overridden"]
    venv.close()
    assert overrides


def test_a_masked_learner_is_never_overridden_and_is_evaluated_inside_its_shield():
    overridden = []

    def watch(given, _):
        overridden.extend(info["overridden"] for info in given["infos"])
        return True

    for env in (VecShield(make_vec_env("intersection", 8)), Shield(make_env("intersection"))):
        model = MaskablePPO("MlpPolicy", env, n_steps=16, batch_size=16, n_epochs=1, seed=0).learn(64, watch)
        result = evaluate(model, "intersection", episodes=40)
        assert result.override_rate.value == 0 and result.collision_rate.value < 0.1
    model.env = None  # as after loading
    assert evaluate(shielded(model), "intersection", episodes=40).episodes.equals(result.episodes)
    assert len(overridden) == 192 and not any(overridden)


def test_other_learners_train_behind_it_and_it_leaves_their_random_streams_alone():
    model = DQN("MlpPolicy", VecShield(make_vec_env("highway", 8, seed=0)), learning_starts=10**6, seed=0)
    outcomes = []
    model.learn(
        480, lambda given, _: outcomes.extend(i["outcome"] for i in given["infos"] if "outcome" in i) or True
    )
    assert outcomes == ["success"] * 16
    assert evaluate(model, "highway", episodes=5).has("override_rate")
    assert not evaluate(model, make_vec_env("highway", 5), episodes=5).has("override_rate")
    first = [
        PPO("MlpPolicy", wrap(make_env("merge")), seed=0).policy.action_net.weight
        for wrap in (Shield, lambda e: e)
    ]
    assert first[0].equal(first[1])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Shield(make_env("highway-continuous")), "ContinuousAction.*drive-risk shield"),
        (
            lambda: Shield(gymnasium.make("intersection-multi-agent-v0")),
            "MultiAgentAction.*drive-risk shield",
        ),
        (lambda: Shield(gymnasium.make("u-turn-v0")), "no guardian ships.*drive-risk shield"),
        (lambda: Shield(make_env("highway", config={"lanes_count": 2})), "lanes.*drive-risk shield"),
        (
            lambda: Shield(make_env("intersection", config={"policy_frequency": 3})),
            "policy_frequency 3 in place of 1",
        ),
        (lambda: Shield(make_env("intersection", config={"destination": "o2"})), "destination o2"),
        (
            lambda: VecShield(make_vec_env("highway", config={"action": {"target_speeds": [9, 19]}})),
            "target_speeds",
        ),
        (lambda: Shield(make_env("merge"), guardian=shipped_guardians()["highway"]), "highway does not fit"),
        (lambda: Shield(gymnasium.make("CartPole-v1")), "needs highway-env's traffic"),
        (lambda: Shield(make_vec_env("merge")), "see VecShield"),
        (lambda: VecShield(make_env("merge")), "see Shield"),
        (lambda: VecShield(DummyVecEnv([lambda: Mirrored(make_env("merge"))])), "beneath the shield"),
        (lambda: drive(Shield(Mirrored(make_env("merge"))), 0, 3), "beneath the shield"),
        (lambda: drive(Shield(Twice(make_env("merge"))), 0, 3), "beneath the shield"),
        (lambda: drive(Shield(make_env("merge")), 0, 1.5), "not in Discrete"),
        (lambda: Shield(make_env("merge")).step(1), "call reset"),
        (lambda: shielded("cautious", caution=0), "caution must be at least"),
        (lambda: shielded("cautious", caution="high"), "caution must be a number"),
        (lambda: shielded("cautious", guardian="absent.guardian"), "cannot read absent.guardian"),
        (lambda: shielded("cautious", guardian=__file__), "is no guardian"),
        (lambda: shielded("cautious").predict(None), "Shield\\(env\\)"),
    ],
)
def test_what_it_cannot_guard_is_refused_with_the_cause(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


def test_vec_shield_refuses_to_decide_once_for_several_steps():
    venv = VecShield(DummyVecEnv([lambda: Twice(make_env("highway-fast-v0"))]))
    venv.reset()
    with pytest.raises(InputError, match="repeats actions"):
        for _ in range(10):
            venv.step(np.ones(1, int))


def test_an_env_that_is_reconfigured_out_of_its_guardians_reach_is_refused():
    for env in (Shield(gymnasium.make("highway-fast-v0")), Shield(make_env("highway-fast-v0"))):
        env.unwrapped.configure({"lanes_count": 2})
        with pytest.raises(InputError, match="drive-risk shield"):
            drive(env, 0, 1)


def test_results_reports_and_replays_tell_of_overrides(tmp_path, flat_out):
    policy = shielded(flat_out)
    result, plain = (evaluate(each, "overtaking", episodes=30) for each in (policy, flat_out))
    table = result.episodes
    assert result.override_rate.value == pytest.approx(
        (table["overridden"] @ table["length"]) / table["length"].sum()
    )
    assert result.name == "shielded function" and "steps overridden" in repr(result)
    assert "overridden" not in plain.episodes and np.isnan(plain.override_rate.value)
    result.save(tmp_path / "result")
    assert Evaluation.load(tmp_path / "result").override_rate == result.override_rate

    with film(policy, "overtaking", int(table["seed"][0])) as footage:
        marked = [moment.overridden for moment in footage.moments]
        assert marked == [moment.applied != 3 for moment in footage.moments]
    assert np.mean(marked) == pytest.approx(table["overridden"][0])
    page = write_report(tmp_path / "r.html", [result, plain], policies={result.name: policy}, audit_steps=20)
    assert all(
        words in page.read_text() for words in ("Steps overridden", "by the shield", "2 of 2 episodes")
    )


def test_calibrate_certifies_a_caution(flat_out):
    found = calibrate(shielded(flat_out), "roundabout", max_collision_rate=0.05, episodes=150, check_seed=0)
    assert len(found.trials) == 5 and found.choice == f"caution {found.setting['caution']:g}"
    again = evaluate(shielded(flat_out, **found.setting), "roundabout", episodes=150, seed=0)
    assert again.episodes.equals(found.checks[found.choice].episodes)
