import gymnasium
import numpy as np
import pytest

from benchmarks.fidelity.compiled import close
from drive_risk import make_env
from drive_risk.sim.isolation import Isolation


def play(env, seeds, meddle, read, steps):
    seen = []
    for seed in seeds:
        seen.append(env.reset(seed=seed)[0])
        actions = np.random.default_rng(seed)
        for step in range(steps):
            meddle(env.unwrapped, step)
            *result, info = env.step(int(actions.choice([0, 1, 1, 2, 4, 4])) % env.action_space.n)
            seen += [*result, info["speed"], info["crashed"], *read(env.unwrapped)]
            if any(result[2:]):
                break
    return seen


@pytest.fixture
def beside_plain(monkeypatch):
    """Plays the same script on highway-env and on an env of ours, which it returns if they agree.

    `meddle(env, step)` runs before each step, and `read(env)` returns further values to compare after it.
    """

    def compare(
        base,
        config=None,
        meddle=lambda env, step: None,
        read=lambda env: (),
        seeds=(1, 2),
        steps=5,
        **options,
    ):
        with Isolation():
            plain = base(config) if isinstance(base, type) else gymnasium.make(base, config=config)
            theirs = play(plain, seeds, meddle, read, steps)
        monkeypatch.undo()
        env = make_env(base, config=config, **options)
        ours = play(env, seeds, meddle, read, steps)
        assert len(ours) == len(theirs)
        for index, (one, other) in enumerate(zip(ours, theirs, strict=True)):
            assert one == other if isinstance(other, str) else close(one, other), (index, one, other)
        return env

    return compare
