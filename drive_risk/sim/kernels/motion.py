"""The two bicycle models that move a car: kinematic, and dynamic."""

import math

from drive_risk.sim.kernels.geometry import clip, turn_to
from drive_risk.sim.kernels.jit import inlined, kernel, seldom
from drive_risk.sim.kernels.vehicle import DYNAMIC
from drive_risk.sim.records import CAR_LENGTH, CAR_WIDTH, Record

# Of the dynamic model, whose mass is 1:
AXLE = CAR_LENGTH / 2  # m from the centre, front and rear
INERTIA = 1 / 12 * (CAR_LENGTH**2 + CAR_WIDTH**2)  # m²
STIFFNESS = 30.0  # m/s² per radian that an axle's tyres slip
LEAST_GRIP_SPEED = 1.0  # m/s, below which the tyres only damp the motion

Rates = tuple[float, float, float, float, float]


@inlined
def move(car: Record, dt: float) -> None:
    """One frame. A crashed car rolls straight on and loses its speed within about a second.

    The limits change the car's commands, which matters to one that holds them.
    """
    speed, acceleration = car.speed, car.acceleration
    if seldom(car.forced_frames > 0):
        car.forced_frames -= 1
        acceleration = clip((car.forced_speed - speed) / dt, -car.forced_rate, car.forced_rate)
    if seldom(car.crashed):
        car.slip, car.steering, acceleration = 0.0, 0.0, -speed
    if seldom(speed > car.max_speed):
        acceleration = min(acceleration, car.max_speed - speed)
    elif seldom(speed < car.min_speed):
        acceleration = max(acceleration, car.min_speed - speed)
    car.acceleration = acceleration
    if not seldom(car.kind >= DYNAMIC):
        _roll(car, dt)
    elif car.kind == DYNAMIC:
        _skid(car, dt)
    car.wreck = car.crashed or car.doomed


@inlined
def _roll(car: Record, dt: float) -> None:
    """An Euler step of the kinematic model, and the impact that was foreseen."""
    speed, slip = car.speed, car.slip
    if slip == 0:
        car.x += speed * car.cos * dt
        car.y += speed * car.sin * dt
    else:
        slip_cos = math.sqrt(1 - slip * slip)
        car.x += speed * (car.cos * slip_cos - car.sin * slip) * dt
        car.y += speed * (car.sin * slip_cos + car.cos * slip) * dt
        turn_to(car, car.heading + speed * slip * (1 / car.half_length) * dt)
    car.speed = speed + car.acceleration * dt
    if seldom(car.doomed):
        car.x += car.push_x
        car.y += car.push_y
        car.crashed, car.doomed = True, False


@kernel
def _skid(car: Record, dt: float) -> None:
    """A Runge-Kutta step of the dynamic model. As in highway-env, no impact moves the car or crashes it."""
    car.steering = clip(car.steering, -math.pi / 2, math.pi / 2)
    car.yaw_rate = clip(car.yaw_rate, -math.tau, math.tau)
    first = _rates(car, (0.0, 0.0, 0.0, 0.0, 0.0), 0.0)
    second = _rates(car, first, dt / 2)
    third = _rates(car, second, dt / 2)
    fourth = _rates(car, third, dt)
    stages, push = (first, second, third, fourth), car.acceleration
    car.x += _change(stages, 0, dt)
    car.y += _change(stages, 1, dt)
    car.heading += _change(stages, 2, dt)
    car.lateral_speed += _change(stages, 3, dt)
    car.yaw_rate += _change(stages, 4, dt)
    car.speed += dt / 6 * (push + 2 * push + 2 * push + push)
    car.cos, car.sin = math.cos(car.heading), math.sin(car.heading)


@kernel
def _rates(car: Record, slope: Rates, ahead: float) -> Rates:
    """Of x, y, heading, lateral speed and yaw rate, once these have followed `slope` for `ahead` seconds."""
    _, _, turning, drifting, spinning = slope
    heading, speed = car.heading + turning * ahead, car.speed + car.acceleration * ahead
    drift, yaw_rate = car.lateral_speed + drifting * ahead, car.yaw_rate + spinning * ahead
    if abs(speed) < LEAST_GRIP_SPEED:
        front, rear = -drift - INERTIA / AXLE * yaw_rate, -drift + INERTIA / AXLE * yaw_rate
    else:
        front = STIFFNESS * (car.steering - math.atan2(drift + AXLE * yaw_rate, speed))
        rear = STIFFNESS * -math.atan2(drift - AXLE * yaw_rate, speed)
    cos, sin = math.cos(heading), math.sin(heading)
    sideways, torque = front + rear - yaw_rate * speed, AXLE * front - AXLE * rear
    return cos * speed - sin * drift, sin * speed + cos * drift, yaw_rate, sideways, 1 / INERTIA * torque


@inlined
def _change(stages: tuple[Rates, Rates, Rates, Rates], part: int, dt: float) -> float:
    first, second, third, fourth = stages
    return dt / 6 * (first[part] + 2 * second[part] + 2 * third[part] + fourth[part])
