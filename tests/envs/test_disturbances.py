import numpy as np
import pytest

from drive_risk import make_env
from drive_risk.envs.batch import Batch


def test_disturbances_happen_at_their_stated_probabilities():
    batch = Batch("overtaking-hazards", 3000)
    batch.reset(seeds=range(3000))
    expected, counted = np.zeros((2, len(batch.disturbance_names)))
    for _ in range(4):
        probabilities = batch.disturbance_probabilities()
        np.testing.assert_allclose(probabilities.sum(1), 1)
        happened = batch.step(np.full(3000, 4)).disturbance
        assert (probabilities[np.arange(3000), happened] > 0).all()
        expected += probabilities.sum(0)
        counted += np.bincount(happened, minlength=len(counted))
    assert expected.min() > 20
    assert (abs(counted - expected) < 4 * np.sqrt(expected)).all()


def test_without_a_disturbance_the_episode_is_the_plain_one():
    hazardous, plain = make_env("intersection-hazards"), make_env("intersection")
    hazardous.reset(seed=2), plain.reset(seed=2)
    for _ in range(8):
        hazardous.impose_outcome(0)
        np.testing.assert_array_equal(hazardous.step(1)[0], plain.step(1)[0])


def speed_changes(scenario, name, backend):
    """Each car's speed after the first possible such disturbance, less that in an undisturbed twin."""
    batch = Batch(scenario, 2, backend=backend, n_threads=1, record=True)
    batch.reset(seeds=[1, 1])
    outcome, idle = batch.disturbance_names.index(name), [batch.action_names.index("IDLE")] * 2
    while not batch.disturbance_probabilities()[0, outcome]:
        batch.step(idle, disturbances=[0, 0])
    batch.step(idle, disturbances=[outcome, 0])
    return batch.frames(0)[-1]["speed"] - batch.frames(1)[-1]["speed"]


@pytest.mark.parametrize(
    ("scenario", "name", "sign"),
    [
        ("overtaking-hazards", "hard_braking", -1),
        ("overtaking-hazards", "oncoming_speeds_up", 1),
        ("intersection-hazards", "failure_to_yield", 1),
    ],
)
def test_a_mishap_changes_a_cars_speed_alike_on_both_backends(scenario, name, sign):
    ours = speed_changes(scenario, name, "compiled")
    assert (sign * ours).max() > 1.5
    np.testing.assert_allclose(ours, speed_changes(scenario, name, "highway-env"), atol=1e-6)


def test_a_lost_command_is_idle():
    batch = Batch("overtaking-hazards", 2)
    batch.reset(seeds=[0, 0])
    step = batch.step([3, 1], disturbances=[batch.disturbance_names.index("lost_command"), 0])
    np.testing.assert_array_equal(*step.obs)
    assert [info["disturbance"] for info in batch.infos(step, [3, 1])] == ["lost_command", "none"]
