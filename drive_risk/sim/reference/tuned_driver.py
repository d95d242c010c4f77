"""highway-env's driver, with a slot's traffic parameters."""

from typing import Any, ClassVar

from highway_env.utils import not_zero
from highway_env.vehicle.behavior import IDMVehicle


class TunedDriver(IDMVehicle):
    """Takes its parameters from `traffic`, a TRAFFIC record that the slot sets before cars are created."""

    traffic: ClassVar[Any]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.TIME_WANTED = float(self.traffic["time_gap"])
        self.COMFORT_ACC_MAX = float(self.traffic["acceleration"])
        self.POLITENESS = float(self.traffic["politeness"])
        self.haste = float(self.traffic["speed"])
        self.speed *= self.haste

    @classmethod
    def create_from(cls, vehicle: Any) -> Any:
        return IDMVehicle.create_from(vehicle)

    def acceleration(self, ego_vehicle: Any, front_vehicle: Any = None, rear_vehicle: Any = None) -> float:
        """IDM, with every desired speed and speed limit multiplied by `haste`."""
        car = ego_vehicle
        if not hasattr(car, "target_speed"):
            return super().acceleration(car, front_vehicle, rear_vehicle)
        desired = self.haste * min(max(car.target_speed, 0), car.lane.speed_limit)
        restraint = (max(car.speed, 0) / not_zero(desired)) ** self.DELTA
        if front_vehicle:
            gap = not_zero(car.lane_distance_to(front_vehicle))
            restraint += (self.desired_gap(car, front_vehicle) / gap) ** 2
        return self.COMFORT_ACC_MAX * (1 - restraint)
