"""What Apple's GPUs lack: float64, `eigh`, `ndtri` and foreach kernels. They are mocked on the CPU."""

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

from drive_risk import ERSBI, Sentinel
from drive_risk.agents.soap import Soap
from drive_risk.risk import parse_risk


class OnMps(torch.Tensor):
    """A tensor whose results stay on the mock device until `cpu` is called."""

    is_mps = True

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if function in (torch.linalg.eigh, torch.special.ndtri):
            raise NotImplementedError(f"{function.__name__} is not implemented for MPS")
        result = super().__torch_function__(function, types, args, kwargs)
        if function is torch.Tensor.cpu:
            return result.as_subclass(torch.Tensor)
        if any(isinstance(part, cls) and part.dtype == torch.float64 for part in tree_leaves(result)):
            raise TypeError("MPS has no float64")
        return result


def test_soap_takes_the_same_steps():
    torch.manual_seed(0)
    here, there = torch.zeros(4, 4), torch.zeros(4, 4)
    optimizers, gradients = (Soap([here]), Soap([there])), torch.randn(6, 4, 4)
    for gradient in gradients:
        here.grad = there.grad = gradient
        for optimizer in optimizers:
            optimizer.step()
        state = optimizers[1].state[there]
        state.update({key: state[key].as_subclass(OnMps) for key in ("left_covariance", "right_covariance")})
    assert here.norm() > 1e-3 and torch.equal(here, there)


@pytest.mark.parametrize("name", ["mean", "cvar", "var", "wang", "entropic", "evar", "meanstd"])
@pytest.mark.parametrize("values", [torch.tensor([3, -1, 2]), torch.tensor([3.0, -1.0, 2.0])])
@pytest.mark.parametrize("probs", [None, [0.5, 0.2, 0.3], torch.tensor([5, 2, 3])])
def test_measures_take_integers_lists_and_masses_from_the_cpu(name, values, probs):
    measure = parse_risk(name if name == "mean" else f"{name}:0.4")
    found = measure(values.as_subclass(OnMps), probs)
    assert found.item() == pytest.approx(measure(values, probs).item(), abs=1e-4)


def test_sentinel_clips_gradients_without_foreach_kernels(monkeypatch):
    monkeypatch.setattr("torch.nn.utils.clip_grad._has_foreach_support", lambda *_: False)
    monkeypatch.setattr("torch.nn.utils.clip_grad._device_has_foreach_support", lambda *_: False)
    model = Sentinel("MlpPolicy", "CartPole-v1", max_grad_norm=1e-3, seed=0, device="cpu").learn(120)
    gradient = torch.cat([weight.grad.flatten() for weight in model.q_net.parameters()])
    assert gradient.norm().item() == pytest.approx(1e-3, rel=1e-3)


@pytest.mark.filterwarnings("ignore:.*meta parameter")
def test_a_belief_never_leaves_the_cpu(tmp_path):
    model = ERSBI("MlpPolicy", "FrozenLake-v1", n_models=2, horizon=3, seed=0).learn(30)
    model.save(tmp_path / "model")
    loaded = ERSBI.load(tmp_path / "model", device="meta")
    loaded.set_parameters(str(tmp_path / "model"), device="meta")
    assert loaded.policy.device.type == loaded.device.type == "meta"
    np.testing.assert_array_equal(loaded.belief.visits, model.belief.visits)
