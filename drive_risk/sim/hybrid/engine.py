"""Puts the engine in place of one highway-env environment's frame loop, observation and reset."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from highway_env.envs.common.abstract import AbstractEnv
from highway_env.envs.common.action import DiscreteMetaAction
from highway_env.envs.common.observation import ObservationType
from highway_env.vehicle.controller import MDPVehicle

from drive_risk.sim.changes import Unsupported, changes, is_hook, is_original
from drive_risk.sim.config import plain_config
from drive_risk.sim.hybrid.bodies import remember
from drive_risk.sim.hybrid.mirror import ONLY, Mirror
from drive_risk.sim.hybrid.observations import OPTIONS, is_computed, parts_of, stand_in
from drive_risk.sim.hybrid.starts import Start
from drive_risk.sim.kernels.actions import COMMANDS, NO_ORDERS
from drive_risk.sim.kernels.episodes import NO_FILM, drive, measure
from drive_risk.sim.kernels.vehicle import VEHICLE
from drive_risk.sim.probe import Probe, Referee
from drive_risk.sim.records import FACTS, NO_PAST, Record
from drive_risk.sim.roads.road import road_of
from drive_risk.sim.snapshot import STALE, Snapshot, class_dicts, containers
from drive_risk.sim.state import as_bytes, as_cars, copy_of

_ORDERS = {name: np.array([[command, 0.0]]) for command, name in enumerate(COMMANDS)}


class Engine:
    """Hooks into an unwrapped env, which its owner goes on resetting and stepping as before.

    Call `begin` after each reset, and `open_step` and `close_step` around each step. The hooks are attributes
    of the instance, so a copy of the env has an engine of its own.

    Attributes:
        lacking: once something has turned up that the engine does not compute, a phrase for it. The rest of
            that episode runs on highway-env, under a `probe`.
        film: a CAR table for each frame of the latest step, if it was recorded.
    """

    def __init__(self, env: Any) -> None:
        self.env, self.mirror = env, Mirror(env)
        self.start: Start | None = None
        self.lacking: str | None = None
        self.probe: Any = None
        self.referee: Any = None
        self.film: list[np.ndarray] | None = None
        self._own_config, self._config_watch, self._fits = plain_config(env.config), STALE, False
        self._layout: Any = None
        self._followers = np.zeros(0, FACTS)  # of the controlled cars after the first
        self._spaces, self._space_owners, self._obeyed = STALE, (None, None), False
        for name in ("_reset", "_simulate", "define_spaces"):
            vars(env).setdefault(name, getattr(self, name))
        self._hook_observations()

    def current_mirror(self, classes: bool = True) -> Mirror | None:
        """With tables that are up to date; None once the episode is highway-env's."""
        if self.lacking is None:
            try:
                self.mirror.read(classes)
            except Unsupported as error:
                self._leave(str(error))
        return None if self.lacking else self.mirror

    def begin(self) -> None:
        """Start measuring. Whatever went to highway-env during the reset is tried afresh."""
        self._hook_road()
        self.lacking = self.probe = self.film = self.referee = None
        self._followers = np.zeros(len(self.env.controlled_vehicles) - 1, FACTS)
        self.mirror.state.slots["steps"] = 0
        self.current_mirror()
        self.referee = self.probe.referee if self.probe else Referee(self.env)
        if self._spaces is STALE and self.mirror.veiled and self._fits:
            self._keep_spaces()

    def open_step(self, force: Record | None, record: bool) -> None:
        if self.referee is None:  # the env has reset itself
            self.begin()
            self.close_step({})
        slots, self.film, self._obeyed = self.mirror.state.slots, [] if record else None, False
        slots["steps"][0], slots["facts"]["braking"][0] = 1, 0.0
        if len(self._followers):
            self._followers["braking"] = 0.0
        if force is not None and force["frames"]:
            self._force(int(force["car"]), force[["speed", "rate", "frames"]].item())

    def close_step(self, info: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray, int]:
        """After a reset or step: FACTS, VEHICLEs with at least their CAR part, and the ego's row."""
        if self.referee is None:
            self.begin()
        if mirror := self.current_mirror(classes=False):
            self._for_followers(measure)
            measure(*mirror.tables)
            slots = mirror.state.slots
            cars = mirror.state.cars[0, : slots["count"].item()]
            return self.referee.judge(self._facts(), info), cars, slots["ego"].item()
        table, ego = self.probe.cars()
        cars = np.zeros(len(table), VEHICLE)
        cars[list(table.dtype.names)] = table
        film, self.probe.film = self.probe.film, []
        self.film = None if self.film is None else self.film + film
        return self.probe.read(info), cars, ego

    def adopt(self, start: Start, mirror: Mirror) -> None:
        """Go over to the episode in a new mirror's tables."""
        self._forget_episode()
        if self._layout is None or not self._layout.watch.holds():
            self._layout = start.new_layout()
        self.mirror = mirror
        start.adopt(mirror, self._layout, self._own_frame)
        if mirror.road.record_history:
            mirror.unveil()

    def use(self, start: Start | None) -> None:
        self.start, self._config_watch, self._layout = start, STALE, None

    # The hooks, and what they do.

    def define_spaces(self) -> None:
        env = self.env
        if not (self._spaces.holds() and self._space_owners == (env.observation_type, env.action_type)):
            type(env).define_spaces(env)
            self._hook_observations()
            self._spaces = STALE

    def _reset(self) -> None:
        env, start = self.env, self.start
        if start and not self._config_watch.holds():
            config, self._config_watch = plain_config(env.config), Snapshot(containers([env.config]))
            # The class resets once with each config, as it may keep more of that than its road.
            self._fits = config == self._own_config and start.fits(config)
        if start and self._fits and start.is_open_to(env):
            self.adopt(start, start.place(env))
            return
        self._forget_episode()
        self.mirror, self._spaces, warm_up = Mirror(env), STALE, road_of(type(env)).warm_up
        if warm_up and warm_up[0] not in changes(env):
            vars(env)[warm_up[0]] = partial(self._warm_up, *warm_up)
        type(env)._reset(env)
        self._hook_road()
        if start:
            self._own_config, self._config_watch = plain_config(env.config), STALE

    def _simulate(self, action: Any = None) -> None:
        env, frame = self.env, 0
        if not is_original(type(env)._simulate, AbstractEnv, "_simulate"):
            self._leave(f"a changed {type(env).__name__}._simulate")
            type(env)._simulate(env, action)
            return
        frames = int(env.config["simulation_frequency"] // env.config["policy_frequency"])
        due = frames if action is None or env.config["manual_control"] else -env.steps % max(frames, 1)
        while frame < frames:
            mirror = self.current_mirror()
            orders = self._orders(action) if frame == due else NO_ORDERS
            if orders is None:
                env.action_type.act(action)
                mirror, orders = self.current_mirror(), NO_ORDERS
            count = 1 if mirror is None or self._shows_frames() else (due if frame < due else frames) - frame
            self._run(mirror, count, orders)
            env.steps, frame = env.steps + count, frame + count
            if frame < frames:
                env._automatic_rendering()
        env.enable_auto_render = False

    def _own_frame(self, dt: float) -> None:
        """The road's `step`, which only the user's code calls."""
        self._leave("a frame loop of its own")
        self.env.road.step(dt)

    def _warm_up(self, method: str, seconds: int, *arguments: Any) -> None:
        """Call the env's method. It runs its frames in one go, so they can all wait for the last."""
        env, road = self.env, self.env.road
        del vars(env)[method]
        frames = seconds * env.config["simulation_frequency"]
        waiting = iter(range(frames - 1))

        def step(dt: float) -> None:
            if next(waiting, None) is None:
                del road.act, road.step
                earlier, env.controlled_vehicles = env.controlled_vehicles, []  # of the last episode
                self._run(self.current_mirror(), frames, NO_ORDERS)
                env.controlled_vehicles = earlier

        if vars(road).keys().isdisjoint(("act", "step")):
            road.act, road.step = lambda: None, step
        getattr(env, method)(*arguments)

    def _orders(self, action: Any) -> np.ndarray | None:
        """None where the env's action type must hand the action to its cars."""
        env, actions, obeyed, self._obeyed = self.env, self.env.action_type, self._obeyed, True
        plain = is_original(actions.act, DiscreteMetaAction, "act")
        if obeyed or self.lacking or len(self._followers) or not plain:
            return None
        mine = actions.controlled_vehicle is env.vehicle and isinstance(env.vehicle, MDPVehicle)
        return _ORDERS.get(actions.actions[int(action)]) if mine else None

    def _run(self, mirror: Mirror | None, frames: int, orders: np.ndarray) -> None:
        road, dt = self.env.road, 1 / self.env.config["simulation_frequency"]
        if mirror is None:
            for _ in range(frames):
                road.act()
                road.step(dt)
            return
        filmed, film = self.film is not None or road.record_history, NO_FILM
        if filmed:
            film = np.zeros((1, frames, mirror.state.cars.shape[1]), VEHICLE)
        self._for_followers(drive, NO_ORDERS, frames, NO_FILM, NO_PAST)
        drive(*mirror.tables, orders, frames, film, NO_PAST)
        mirror.write(frames)
        if filmed:
            tables = list(as_cars(film[0, :, : mirror.state.slots["count"].item()]))
            self.film = None if self.film is None else self.film + tables
            if road.record_history:
                remember(road.vehicles, tables)
        for landmark in mirror.landmarks:
            for vehicle in () if landmark.hit else road.vehicles:
                vehicle.handle_collisions(landmark, dt)

    def _shows_frames(self) -> bool:
        """Whether Python has something to do after every frame."""
        env = self.env
        drawn = env.viewer is not None and env.enable_auto_render
        if drawn or not is_original(env._automatic_rendering, AbstractEnv, "_automatic_rendering"):
            return True
        return bool(self.mirror.landmarks) and not all(landmark.hit for landmark in self.mirror.landmarks)

    def _for_followers(self, entry: Callable[..., None], *arguments: Any) -> None:
        """An entry measures the ego alone. So it is run on a copy for each further controlled car."""
        for index in range(len(self._followers)):
            scenes, slots, cars, _ = self.mirror.tables
            row = self.mirror.row_of(self.env.controlled_vehicles[: index + 2][-1])
            slots, cars, facts = copy_of(slots), copy_of(cars), self._followers[index : index + 1]
            slots["ego"], cars["is_ego"] = row, np.arange(cars.shape[1]) == row
            as_bytes(slots["facts"])[:] = as_bytes(facts)
            entry(scenes, slots, cars, ONLY, *arguments)
            as_bytes(facts)[:] = as_bytes(slots["facts"])

    def _facts(self) -> np.ndarray:
        first = copy_of(self.mirror.state.slots["facts"])
        return np.concatenate([first, self._followers]) if len(self._followers) else first

    def _force(self, row: int, order: tuple[float, float, int]) -> None:
        if mirror := self.current_mirror():
            mirror.state.cars[["forced_speed", "forced_rate", "forced_frames"]][0, row] = order
        elif row < len(self.env.road.vehicles):
            self.probe.forces[self.env.road.vehicles[row]] = order

    def _leave(self, lacking: str) -> None:
        """Hand the rest of the episode to highway-env, with its facts so far and its disturbances."""
        if self.lacking:
            return
        mirror, self.lacking = self.mirror, lacking
        mirror.unveil()
        _unhook(self.env.road)
        begun = mirror.state.slots["steps"].item() > 0
        if self.env.vehicle is not None:  # there is none in a warm-up
            self.probe = Probe(
                self.env, record=True, facts=self._facts() if begun else None, referee=self.referee
            )
            forces = mirror.state.cars[0][["forced_speed", "forced_rate", "forced_frames"]].tolist()
            self.probe.forces = {body: forces[row] for row, body in mirror.bodies.items() if forces[row][2]}

    def _keep_spaces(self) -> None:
        """While the engine resets, every episode would get these same ones, at a third of a reset's cost."""
        env = self.env
        seen, actions = self._space_owners = env.observation_type, env.action_type
        as_made = is_original(env.reset, AbstractEnv, "reset")
        if as_made and is_computed(seen) and type(actions) is DiscreteMetaAction:
            parts = containers([env.config, vars(actions), *map(vars(seen).get, OPTIONS)])
            self._spaces = Snapshot([vars(seen), *parts, *class_dicts(map(type, (env, seen, actions)))])

    def _forget_episode(self) -> None:
        _unhook(self.env.road)
        self.lacking = self.probe = self.referee = self.film = None
        self._followers = self._followers[:0]

    def _hook_road(self) -> None:
        own = vars(self.env.road)
        if own.get("step") != self._own_frame and ("step" not in own or is_hook(own["step"])):
            own["step"] = self._own_frame

    def _hook_observations(self) -> None:
        for whole in [value for value in vars(self.env).values() if isinstance(value, ObservationType)]:
            for seen in parts_of(whole):
                vars(seen).setdefault("observe", stand_in(seen, self))


def _unhook(road: Any) -> None:
    if road is not None and is_hook(vars(road).get("step")):
        del road.step
