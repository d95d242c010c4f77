"""What two envs must share for one learned driver's judgement to hold in both: lanes, actions and clock."""

from typing import Any, NamedTuple

import numpy as np
from highway_env.envs.common.action import DiscreteMetaAction

from drive_risk.errors import InputError
from drive_risk.sim.roads.road import road_of


class Course(NamedTuple):
    lanes: tuple[tuple[float, ...], ...]  # each one's ends and width; a straight road's length does not count
    actions: tuple[str, ...]
    target_speeds: tuple[float, ...]
    policy_frequency: float
    simulation_frequency: float
    destination: str | None
    neighbour_vehicles_connected_lanes: (
        bool  # drivers look past their lane's end, and so drive quite otherwise
    )

    def differences(self, other: Course) -> list[str]:
        """A phrase for each way in which `other` is not this course."""
        return [
            "other lanes" if name == "lanes" else f"{name} {theirs} in place of {own}"
            for name, own, theirs in zip(self._fields, self, other, strict=True)
            if own != theirs
        ]


def course_of(env: Any) -> Course:
    """Of an unwrapped highway-env environment."""
    actions, config, road = env.action_type, env.config, road_of(type(env))
    if type(actions) is not DiscreteMetaAction:
        raise InputError(
            f"a shield chooses among one car's meta-actions, and this env has {type(actions).__name__}; "
            "give it DiscreteMetaAction, for which `drive-risk shield SCENARIO` trains a guardian"
        )
    lanes = env.road.network.lanes_list()
    shapes = np.array(
        [[*lane.position(0, 0), *lane.position(lane.length, 0), lane.width_at(0)] for lane in lanes]
    )
    shapes[:, [0, 2]] *= not road.straight
    return Course(
        tuple(map(tuple, shapes.round(2).tolist())),
        tuple(actions.actions.values()),
        tuple(map(float, actions.target_speeds)),
        config["policy_frequency"],
        config["simulation_frequency"],
        road.destination_of(config),
        bool(env.road.neighbour_vehicles_connected_lanes) and not road.straight,
    )
