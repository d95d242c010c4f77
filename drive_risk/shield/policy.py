"""A policy with a shield, for `evaluate` and everything else that takes a policy."""

from dataclasses import dataclass
from typing import Any, NoReturn

from drive_risk.errors import InputError
from drive_risk.evaluation.drivers import Guarded, Policy, bare
from drive_risk.shield.guard import GuardianLike, ShieldGuard

CAUTIONS = (0.1, 0.3, 1.0, 3.0, 10.0)  # that `calibrate` tries


@dataclass(frozen=True)
class Shielded(Guarded):
    guard: ShieldGuard

    def candidates(self) -> dict[str, tuple[Shielded, dict[str, Any]]]:
        """For `calibrate`: the same policy at each of `CAUTIONS`, with the arguments that give it."""
        return {
            f"caution {caution:g}": (Shielded(self.policy, self.guard.at(caution)), {"caution": caution})
            for caution in CAUTIONS
        }

    def predict(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise InputError(
            "a shield sees the traffic and not an observation: pass this policy to drive_risk.evaluate, "
            "or use the plain one in Shield(env) or VecShield(venv)"
        )


def shielded(
    policy: Policy, *, caution: float = 1.0, guardian: GuardianLike = None, trust: bool = False
) -> Shielded:
    """`policy`, with a shield between its last wrapper and the car. The arguments are those of `Shield`."""
    return Shielded(bare(policy), ShieldGuard(caution, guardian, trust))
