"""highway-env's objects for a slot of the compiled backend."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from highway_env.envs.common.observation import LidarObservation

from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.compiled.backend import CompiledTraffic
from drive_risk.sim.hybrid.backend import HybridSlot, HybridTraffic
from drive_risk.sim.hybrid.bodies import remember
from drive_risk.sim.hybrid.mirror import Mirror
from drive_risk.sim.hybrid.observations import OPTIONS
from drive_risk.sim.hybrid.starts import Start
from drive_risk.sim.kernels.draws import stream_of
from drive_risk.sim.probe import Referee
from drive_risk.sim.snapshot import STALE, Snapshot, containers
from drive_risk.sim.state import State, as_bytes, continue_stream

_DRAWING = {"viewer", "enable_auto_render", "_record_video_wrapper", "render_mode", "spec"}


class LiveTraffic(CompiledTraffic):
    """Compiled traffic whose slots get a highway-env env when one is asked for.

    Such an env follows its slot. Once somebody has written to one, this object becomes a `HybridTraffic`.
    """

    def __init__(
        self, blueprint: Blueprint, n: int, workers: int, render_mode: str | None, observe: bool
    ) -> None:
        super().__init__(blueprint, n, workers, render_mode, observe)
        self._render_mode = render_mode
        self._followers: dict[int, Follower] = {}

    def highway_env(self, slot: int) -> Any:
        if slot not in self._followers:
            self._followers[slot] = Follower(self.blueprint, self._render_mode, self.state, slot)
        return self._followers[slot].env

    def reset(self, chosen: np.ndarray, seeds: Sequence[int | None] | None) -> Any:
        if not self._followers:
            return super().reset(chosen, seeds)
        if self._hands_over(chosen.tolist(), whole=False):
            return self.reset(chosen, seeds)
        obs = super().reset(chosen, seeds)
        for slot in self._followers.keys() & chosen.tolist():
            self._followers[slot].begin()
        return obs

    def step(self, chosen: np.ndarray, actions: np.ndarray, forces: np.ndarray | None, record: bool) -> Any:
        if not self._followers:
            return super().step(chosen, actions, forces, record)
        if self._hands_over(slots := chosen.tolist()):
            return self.step(chosen, actions, forces, record)
        followers = {row: self._followers[slot] for row, slot in enumerate(slots) if slot in self._followers}
        for follower in followers.values():
            record |= follower.prepare()
        result = super().step(chosen, actions, forces, record)
        for row, follower in followers.items():
            follower.advance(actions[row])
        return result

    def copy(self, chosen: np.ndarray) -> Self:
        return self.copy(chosen) if self._hands_over(chosen.tolist()) else super().copy(chosen)

    def imagine(self, chosen: np.ndarray, slots: np.ndarray, sight: float, seen: State | None) -> Self:
        imagine = self.imagine if self._hands_over(chosen.tolist()) else super().imagine
        return imagine(chosen, slots, sight, seen)

    def render(self, slot: int, cars: np.ndarray | None = None) -> np.ndarray | None:
        if cars is not None:
            return super().render(slot, cars)
        self.highway_env(slot)
        return self.render(slot) if self._hands_over([slot]) else self._followers[slot].render()

    def reconfigured(self, blueprint: Blueprint) -> Self | None:
        return self.reconfigured(blueprint) if self._hands_over(self._followers, whole=False) else None

    def generator(self, slot: int) -> Any:
        return self.generator(slot) if self._hands_over([slot], whole=False) else super().generator(slot)

    def close(self) -> None:
        for follower in self._followers.values():
            follower.env.close()
        super().close()

    def _keep_film(self, slot: int, film: np.ndarray) -> None:
        super()._keep_film(slot, film)
        if slot in self._followers:
            self._followers[slot].film = film

    def _with(self, state: State) -> Self:
        twin = super()._with(state)
        twin._followers = {}
        return twin

    def _hands_over(self, slots: Iterable[int], whole: bool = True) -> bool:
        """Become hybrid traffic if one of these slots' envs has been written to, and say so.

        Without `whole`, only writes that outlast the episode count.
        """
        followers = self._followers
        if not followers or all(followers[slot].is_untouched(whole) for slot in slots if slot in followers):
            return False
        for slot in range(len(self.state.slots)):
            self.highway_env(slot)
        heir = HybridTraffic(self.blueprint, 0, 1, self._render_mode)
        heir.inherit(self.state, {slot: follower.release() for slot, follower in followers.items()})
        self.__class__, self.__dict__ = HybridTraffic, vars(heir)  # type: ignore[assignment]
        return True


class Follower:
    """Keeps the env of a hybrid slot at the state of a compiled one."""

    def __init__(self, blueprint: Blueprint, render_mode: str | None, state: State, slot: int) -> None:
        self._hybrid = hybrid = HybridSlot(blueprint, render_mode)
        self._blueprint, self._engine, self._state, self._slot = blueprint, hybrid.engine, state, slot
        self.env = env = hybrid.highway_env()
        hybrid.env.set_wrapper_attr("_has_reset", True)  # for an `OrderEnforcing`
        config = env.config
        self._frames = int(config["simulation_frequency"] // config["policy_frequency"])
        options = map(vars(env.observation_type).get, OPTIONS)
        self._settings = Snapshot(containers([config, *options, getattr(env.action_type, "actions", None)]))
        self._start = hybrid.engine.start or Start(blueprint, trusted=False)  # something was patched since
        self._attributes = self._parts = STALE
        self._stream: Any = None
        self._bits: Any = None
        self._between_frames = False
        self.film: Any = None  # the VEHICLEs of each frame of the latest step, if it was recorded
        if state.slots["count"][slot]:
            self.begin()
        else:
            self._note()

    def begin(self) -> None:
        """Give the env the slot's episode, on a new road."""
        env, engine = self.env, self._engine
        mirror, steps = Mirror(env, self._state.cars.shape[1]), self._state.slots["steps"].item(self._slot)
        self._copy(mirror)
        engine.adopt(self._start, mirror)
        env.time, env.steps, env.done = 0, 0, False
        for _ in range(steps):  # with the rounding of highway-env's own clock
            self._tick()
        mirror.write(steps * self._frames)
        self._note()

    def prepare(self) -> bool:
        """Before a step. Returns whether its frames must be recorded."""
        self.film = None
        self._hybrid.prepare_step(())
        if self._turns_over():
            count = len(self._engine.mirror.bodies)
            self._state.cars["cache"]["tag"][self._slot, :count] = range(1, count + 1)
        return self._engine.mirror.road.record_history or self._is_drawn()

    def advance(self, action: Any) -> None:
        """After a step."""
        mirror, env = self._engine.mirror, self.env
        if self._is_drawn():
            self._replay()
        elif mirror.road.record_history:
            remember(mirror.road.vehicles, self.film)
        self._copy(mirror)
        if mirror.veiled:
            mirror.bodies = {mirror.state.slots["ego"].item(): env.vehicle}
        elif self._turns_over():
            tags = mirror.state.cars["cache"]["tag"][0, : mirror.state.slots["count"].item()].tolist()
            mirror.recast({row: mirror.bodies[tag - 1] for row, tag in enumerate(tags) if tag})
        mirror.write(self._frames)
        if hasattr(env.action_type, "last_action") and np.ndim(action):
            env.action_type.last_action = action.copy()
        self._tick()
        self._note()

    def render(self) -> Any:
        if isinstance(self.env.observation_type, LidarObservation) and not self._between_frames:
            self.env.observation_type.observe()  # its rays are drawn
            self._note()
        return self._hybrid.render()

    def is_untouched(self, whole: bool) -> bool:
        """Whether nobody has written to the env or, with `whole`, to its road and cars."""
        env, engine = self.env, self._engine
        if not (self._settings.holds() and self._parts.holds()):
            return False
        if not (self._attributes.holds() or self._is_harmless(whole)):
            return False
        bits = env.np_random.bit_generator
        if bits.state != self._bits:  # somebody has drawn from it
            self._state.slots["stream"][self._slot] = stream_of(bits)
            self._bits, self._stream = bits.state, None
        return not whole or not (engine.lacking or engine.mirror.altered or not engine.mirror.is_current())

    def release(self) -> HybridSlot:
        """The hybrid slot, ready to go on by itself."""
        hybrid, slot = self._hybrid, self._state.slots[self._slot]
        tuned = slot["count"] and slot["traffic"] != self._blueprint.stock_traffic
        hybrid.tune(slot["traffic"].copy(), tuned)
        hybrid.env.set_wrapper_attr("_elapsed_steps", int(slot["steps"]))  # for a `TimeLimit`
        self._engine.referee = self._engine.referee or Referee(self.env)
        return hybrid

    def _is_drawn(self) -> bool:
        return self.env.viewer is not None and self.env.enable_auto_render

    def _replay(self) -> None:
        """Show the step's frames to the window or the video, as highway-env's own loop does."""
        mirror, self._between_frames = self._engine.mirror, True
        for frame, cars in enumerate(self.film, 1):
            as_bytes(mirror.state.cars)[0, : len(cars)] = as_bytes(cars)
            mirror.write()
            if mirror.road.record_history:
                remember(mirror.road.vehicles, [cars])
            if frame < len(self.film):
                self.env._automatic_rendering()
        self.env.enable_auto_render = self._between_frames = False

    def _turns_over(self) -> bool:
        return self._blueprint.road.turn_over is not None and not self._engine.mirror.veiled

    def _copy(self, mirror: Mirror) -> None:
        source, own = self._state, mirror.state
        own.make_room(source.cars.shape[1])
        as_bytes(own.slots)[0] = as_bytes(source.slots)[self._slot]
        as_bytes(own.cars)[0, : source.cars.shape[1]] = as_bytes(source.cars)[self._slot]

    def _tick(self) -> None:
        self.env.time += 1 / self.env.config["policy_frequency"]
        self.env.steps += self._frames

    def _note(self) -> None:
        """Give the env's generator the slot's stream, and remember the env as it is."""
        env, stream = self.env, self._state.slots["stream"][self._slot]
        if (words := stream.item()) != self._stream:
            continue_stream(env.np_random, stream)
            self._stream, self._bits = words, env.np_random.bit_generator.state
        self._kept = vars(env).copy()
        self._parts = Snapshot([vars(env.action_type), vars(env.observation_type)])
        self._attributes = Snapshot([vars(env)], [self._kept])

    def _is_harmless(self, whole: bool) -> bool:
        """Whether the attributes that were set are new to highway-env, or matter only to its pictures."""
        own, kept = vars(self.env), self._kept
        written = {name for name in own if own[name] is not kept.get(name, self)} - _DRAWING
        if not whole:
            written -= {"road", "controlled_vehicles", "time", "steps", "done"}
        return not any(name in kept or hasattr(type(self.env), name) for name in written)
