"""Starting and stepping the episodes of a batch."""

from drive_risk.sim.kernels import overtaking_plan as plan
from drive_risk.sim.kernels.drivers import obey
from drive_risk.sim.kernels.frame import advance
from drive_risk.sim.kernels.geometry import beside, heading_at, lateral_on, overlaps, s_on
from drive_risk.sim.kernels.jit import entry, kernel
from drive_risk.sim.kernels.neighbours import rank_afresh
from drive_risk.sim.kernels.observations import observe
from drive_risk.sim.kernels.population import WARM_UP_SECONDS, join_junction, populate, turn_over
from drive_risk.sim.kernels.safety import note_frame, note_road, note_step, start_facts
from drive_risk.sim.kernels.scene import INTERSECTION, OVERTAKING
from drive_risk.sim.kernels.sharing import FINISHED, claim, fetch_and_add
from drive_risk.sim.records import Record

RESTART = -1  # in place of a command
PATIENCE = 20_000  # spins, about 0.1 ms
EXIT_DISTANCE = 25.0  # m along an exit road


@entry
def run(
    scenes: Record,
    slots: Record,
    all_cars: Record,
    facts: Record,
    film: Record,
    paths: Record,
    chosen: Record,
    commands: Record,
    observations: Record,
    counters: Record,
    thread: int,
) -> None:
    """Give slot `chosen[k]` `commands[k]`, and fill `observations[k]` and the slot's facts.

    `film[slot, frame]` receives the cars after each frame, unless it is empty. `paths` is scratch space.
    Threads that pass the same zeroed `counters` share the work, and thread 0 then spins briefly for the
    others, since their rest usually takes less time than being woken would.
    """
    scene = scenes[0]
    finished, (first, last) = 0, claim(counters, thread, len(chosen))
    while first < last:
        for k in range(first, last):
            index = chosen[k]
            slot, row, own = slots[index], all_cars[index], facts[index]
            if commands[k] == RESTART:
                _restart(scene, slot, row, paths)
                start_facts(own, row[slot.ego])
                observe(scene, slot, row[: slot.count], observations[k])
            else:
                cars = row[: slot.count]
                obey(scene, slot, cars[slot.ego], commands[k])
                own.braking = 0.0
                for frame in range(scene.frames):
                    advance(scene, slot, cars, paths)
                    note_frame(own, cars, cars[slot.ego], scene.dt)
                    _note_lane(scene, cars[slot.ego], own)
                    for car in range(len(cars) if len(film) else 0):
                        film[index, frame, car] = cars[car]
                observe(scene, slot, cars, observations[k])
                if scene.layout in (INTERSECTION, OVERTAKING):
                    turn_over(scene, slot, row)
                    rank_afresh(row[: slot.count])
            _note_progress(scene, slot, row[: slot.count], own)
        finished += last - first
        first, last = claim(counters, thread, len(chosen))
    fetch_and_add(counters, FINISHED, finished)
    for _ in range(PATIENCE if thread == 0 else 0):
        if fetch_and_add(counters, FINISHED, 0) == len(chosen):
            break


@kernel
def _restart(scene: Record, slot: Record, row: Record, paths: Record) -> None:
    populate(scene, slot, row)
    if scene.layout == INTERSECTION:
        rank_afresh(row[: slot.count])
        for _ in range(WARM_UP_SECONDS * scene.frequency):
            advance(scene, slot, row[: slot.count], paths)
        join_junction(scene, slot, row)
    rank_afresh(row[: slot.count])


@kernel
def _note_lane(scene: Record, ego: Record, facts: Record) -> None:
    lane = scene.lanes[ego.lane]
    top_speed = max(scene.target_speeds[0], scene.target_speeds[scene.speed_count - 1])
    heading_error = ego.heading - heading_at(lane, ego.s)
    note_road(facts, _on_any_lane(scene, ego), heading_error, min(lane.speed_limit, top_speed), scene.dt)


@kernel
def _on_any_lane(scene: Record, car: Record) -> bool:
    """A lane that leads nowhere goes on past its end, where only the map stops."""
    lane = scene.lanes[car.lane]
    if overlaps(lane, car.s if lane.successor_count else min(car.s, lane.length), car.lateral, 0.0):
        return True
    for index in range(scene.lane_count):
        lane = scene.lanes[index]
        if overlaps(lane, s_on(lane, car.x, car.y), lateral_on(lane, car.x, car.y), 0.0):
            return True
    return False


@kernel
def _note_progress(scene: Record, slot: Record, cars: Record, facts: Record) -> None:
    ego = cars[slot.ego]
    lane = scene.lanes[ego.lane]
    note_step(facts, cars, ego)
    facts.on_road = overlaps(lane, ego.s, ego.lateral, 0.0)
    facts.lanes, facts.target_lane = lane.abreast, scene.lanes[ego.target_lane].position
    facts.speed_index, facts.target_speed = slot.speed_index, ego.target_speed
    facts.target_offset = -beside(scene, ego.target_lane, ego)
    facts.at_exit = lane.is_exit and ego.s >= EXIT_DISTANCE
    facts.arrived = facts.at_exit and lane.is_goal
    if scene.layout == OVERTAKING:
        facts.arrived = ego.target_lane == plan.OWN_LANE and abs(facts.target_offset) < plan.GOAL_OFFSET
        for index in range(1, scene.vehicles + 1):
            facts.arrived &= ego.x > cars[index].x + plan.GOAL_LEAD
