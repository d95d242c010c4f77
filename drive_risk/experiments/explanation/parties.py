"""The other car in a collision, and who had the right of way."""

from collections.abc import Sequence
from typing import Any

import numpy as np

RECENT = 1.5  # s before the contact in which a move across counts as a lane change
ACROSS = 1.0  # m
FOLLOWERS = {"ran into a car": "other", "hit from behind": "ego", "head-on": "other"}


def describe_parties(frames: Sequence[np.ndarray], kind: str, network: Any, rate: float) -> dict[str, Any]:
    """`frames` are the episode's CAR tables, at `rate` a second. The state is that just before the contact.

    The right of way follows the lanes' priorities. Among equals, a car that keeps its lane has it over one
    that changes lanes, the car in front over its follower, and an oncoming car over one that overtakes.
    """
    contact = next(
        k for k, cars in enumerate(frames) if (cars["is_ego"] & (cars["doomed"] | cars["crashed"])).any()
    )
    cars = frames[contact]
    ego, others = cars[cars["is_ego"]][0], cars[~cars["is_ego"]]
    hurt = others[others["crashed"] | others["doomed"]]
    other = _nearest(hurt if len(hurt) else others, ego)
    tracks = [
        _track(frames[max(contact - round(RECENT * rate), 0) : contact + 1], car) for car in (ego, other)
    ]
    last = tracks[1][-2:][0]
    state = {f"other_{name}": float(last[name]) for name in ("x", "y", "heading", "speed")}
    fixed = other["wreck"] or other["half_length"] == other["half_width"]
    return state | {"right_of_way": "nobody" if fixed else _right_of_way(tracks, kind, network)}


def _right_of_way(tracks: list[list[np.void]], kind: str, network: Any) -> str:
    (own_rank, own_change), (other_rank, other_change) = (_standing(track, network) for track in tracks)
    if own_rank != other_rank and kind not in ("ran into a car", "hit from behind"):
        return "ego" if own_rank > other_rank else "other"
    if own_change != other_change:
        return "other" if own_change else "ego"
    return FOLLOWERS.get(kind, "nobody")


def _standing(track: list[np.void], network: Any) -> tuple[int, bool]:
    """The priority of a car's lane at the contact, and whether the car was changing lanes."""
    ends = [(np.array([car["x"], car["y"]]), car["heading"]) for car in (track[0], track[-1])]
    indices = [network.get_closest_lane_index(*end) for end in ends]
    lane = network.get_lane(indices[1])
    drift = lane.local_coordinates(ends[1][0])[1] - lane.local_coordinates(ends[0][0])[1]
    if indices[0][:2] != indices[1][:2]:  # it has come onto another road, so only its offset there tells
        drift = lane.local_coordinates(ends[1][0])[1]
    return lane.priority, len(network.all_side_lanes(indices[1])) > 1 and abs(drift) > ACROSS


def _track(frames: Sequence[np.ndarray], car: np.void) -> list[np.void]:
    """The car in each frame, of which it is in the last. Rows shift as cars come and go."""
    track = [car]
    for cars in frames[-2::-1]:
        track.append(_nearest(cars[(cars["is_ego"] == car["is_ego"])], track[-1]))
    return track[::-1]


def _nearest(cars: np.ndarray, to: np.void) -> np.void:
    """A car that comes the other way is never taken for the same one."""
    turned = np.hypot(cars["cos"] - to["cos"], cars["sin"] - to["sin"]) * (cars["is_ego"] == to["is_ego"])
    return (
        cars[np.argmin(np.hypot(cars["x"] - to["x"], cars["y"] - to["y"]) + 10 * turned)] if len(cars) else to
    )
