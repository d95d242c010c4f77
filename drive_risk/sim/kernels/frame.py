"""One frame of traffic, the same on every road."""

from drive_risk.sim.kernels.collisions import collide
from drive_risk.sim.kernels.drivers import decide, track
from drive_risk.sim.kernels.jit import inlined, seldom
from drive_risk.sim.kernels.locating import locate
from drive_risk.sim.kernels.motion import move
from drive_risk.sim.kernels.neighbours import find_leaders, sort_by_x
from drive_risk.sim.kernels.right_of_way import enforce_priorities
from drive_risk.sim.kernels.vehicle import IDM, MDP, OBSTACLE
from drive_risk.sim.records import Record


@inlined
def advance(scene: Record, slot: Record, cars: Record, paths: Record, lane_leaders: Record) -> None:
    """Drivers decide, cars move, and collisions are found. `paths` and `lane_leaders` are scratch space."""
    find_leaders(scene, cars, lane_leaders)
    for index in range(len(cars)):
        if cars[index].kind == IDM:
            decide(scene, slot, cars, index)
        elif cars[index].kind <= MDP:
            track(scene, cars[index])
    slot.frame += 1
    if seldom(slot.frame == scene.rule_period):
        slot.frame = 0
        enforce_priorities(scene, cars, paths)
    top_speed = 0.0
    for index in range(len(cars)):
        move(cars[index], scene.dt)
        top_speed = max(top_speed, cars[index].speed)
    for index in range(len(cars)):
        if not seldom(cars[index].kind == OBSTACLE):
            locate(scene, cars[index])
        if seldom(cars[index].kind > MDP):
            cars[index].target_lane = cars[index].lane
    sort_by_x(cars)
    collide(scene, slot, cars, top_speed)
