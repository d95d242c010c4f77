"""Train a guardian for a scenario, starting from the nearest shipped agent."""

from contextlib import closing
from typing import Any, NamedTuple

from highway_env.vehicle.behavior import IDMVehicle
from stable_baselines3.common.utils import LinearSchedule
from torch import nn

from drive_risk.agents.encoders import VehicleEncoder
from drive_risk.agents.sentinel import defaults
from drive_risk.agents.soap import Soap
from drive_risk.envs.scenario import Scenario, ScenarioLike, load_scenario
from drive_risk.envs.vec_env import make_vec_env
from drive_risk.limits import MAX_RUN_SEED, MAX_TRAINING_STEPS, check_count
from drive_risk.runs.checkpoints import load
from drive_risk.runs.folder import PRETRAINED, pretrained_names
from drive_risk.runs.plan import stored_plan
from drive_risk.runs.run_file import Run, read_run
from drive_risk.runs.training_loop import SEEDS_PER_RUN, TRAINING_SEED
from drive_risk.shield.apprentice import Apprentice
from drive_risk.shield.guardian import Design, Guardian
from drive_risk.sim.backends import choose_backend
from drive_risk.sim.config import resolve_config
from drive_risk.sim.course import Course, course_of

STEPS = {"compiled": 1_500_000, "hybrid": 300_000, "highway-env": 30_000}
UPDATES = 6_000  # at least, unless that takes more than one for every LEAST_STRIDE steps
LEAST_STRIDE, MOST_STRIDE = 8, 256
SECONDS = 30  # of an episode, where the scenario has no limit or a far longer one
FIRST_RATE = 0.003  # from a shipped agent's weights
N_ATOMS = 13


class Aim(NamedTuple):
    """What suits a kind of task, where neither the scenario nor a shipped agent says otherwise."""

    price: float
    margin: float
    reward: dict[str, float]
    discount: float  # per second
    traffic: dict[str, list[float]]  # the values among which each episode draws


ARRIVE = Aim(
    4.0, 0.004, {"collision": -2.0, "success": 1.0}, 0.97, {"speed": [0.7, 0.85, *[1] * 6, 1.15, 1.25, 1.35]}
)
# Here caution costs only a little speed. Denser traffic cuts in more often, which is the lesson to learn.
SURVIVE = Aim(
    40.0,
    0.002,
    {"collision": -3.0, "success": 0.0, "speed": 0.05},
    0.9,
    {"speed": [0.9, *[1] * 5, 1.15], "arrival_rate": [1, 1, 1.25, 1.5]},
)


def train_guardian(
    scenario: ScenarioLike,
    *,
    steps: int | None = None,
    seed: int = 0,
    n_threads: int | None = None,
    callback: Any = None,
) -> Guardian:
    """A guardian for the road, actions and frequencies of `scenario`. `callback` goes to SB3's `learn`."""
    check_count("seed", seed, 0, MAX_RUN_SEED)
    scenario = load_scenario(scenario)
    course = course_of(scenario.blueprint().sample)
    start = _nearest_agent(scenario, course)
    aim = ARRIVE if scenario.has_goal else SURVIVE
    task = _task(scenario, course, aim, start)
    steps = default_steps(task) if steps is None else steps
    check_count("steps", steps, 1, MAX_TRAINING_STEPS)
    stride, recipe = min(max(steps // UPDATES, LEAST_STRIDE), MOST_STRIDE), start.recipe if start else {}
    network = recipe.get("policy_kwargs", defaults.NETWORK)
    design = Design(
        scenario=task,
        course=course,
        price=aim.price,
        margin=aim.margin,
        encoder=recipe.get("encoder_kwargs", defaults.ENCODER),
        net_arch=network["net_arch"],
        shared_layers=network["shared_layers"],
        n_members=4,
        n_atoms=recipe.get("n_atoms", N_ATOMS),
    )
    with closing(make_vec_env(task, stride, n_threads=n_threads)) as env:
        model = Apprentice(
            "MlpPolicy",
            env,
            LinearSchedule(FIRST_RATE if start else defaults.SOAP_RATE, defaults.LAST_RATE, 1.0),
            defaults="general",
            n_members=design.n_members,
            n_atoms=design.n_atoms,
            gamma=recipe.get("gamma", aim.discount) ** (1 / course.policy_frequency),
            n_steps=3,
            mask_probability=0.8,
            batch_size=256,
            transitions_per_update=stride,
            target_update_interval=20 * stride,
            learning_starts=min(steps // 20, 50_000),
            exploration_initial_eps=0.01 if start else 1.0,
            exploration_fraction=0.1,
            policy_kwargs={
                "features_extractor_class": VehicleEncoder,
                "features_extractor_kwargs": design.encoder,
                "activation_fn": nn.SiLU,
                "optimizer_class": Soap,
                **design.model_dump(include={"net_arch", "shared_layers"}),
            },
            seed=seed,
            device="cpu",
        )
        model.price = design.price
        if start:
            model.policy.load_state_dict(load(PRETRAINED / start.scenario.name).policy.state_dict())
        env.seed(TRAINING_SEED + SEEDS_PER_RUN * seed)
        model.learn(steps, callback)
    return Guardian(design, model.q_net.state_dict())


def default_steps(scenario: Scenario) -> int:
    return STEPS[choose_backend(scenario.blueprint(), "auto")]


def _nearest_agent(scenario: Scenario, course: Course) -> Run | None:
    """Of those that drive on this kind of road with these actions, and see a preset's view."""
    ranked = []
    for run in (read_run(PRETRAINED / name) for name in pretrained_names()):
        if run.scenario.viewed and run.scenario.road == scenario.road:
            known = course_of(run.scenario.blueprint().sample)
            if known.actions == course.actions:
                other_sensors = run.scenario.sensing.exact != scenario.sensing.exact
                other_speeds = known.target_speeds != course.target_speeds
                ranked.append(((other_speeds, len(known.differences(course)), other_sensors), run))
    return min(ranked, key=lambda pair: pair[0])[1] if ranked else None


def _task(scenario: Scenario, course: Course, aim: Aim, start: Run | None) -> Scenario:
    """The scenario's traffic, with a preset's view and a reward that only a crash makes negative."""
    tables, blueprint = scenario.model_dump(), scenario.blueprint()
    origin = stored_plan(start).training_scenario if start else None
    alike = origin is not None and origin.has_goal == scenario.has_goal
    reward = origin.reward.model_dump() if origin and alike else aim.reward
    speeds = course.target_speeds
    tables["reward"] = reward | {"offroad": reward["collision"], "step": 0.0}
    tables["reward"]["speed_range"] = [min(speeds), max(speeds) + (len(speeds) == 1)]
    tables["observation"] = origin.observation.model_dump() if origin else {}
    tables["config"]["observation"] = resolve_config(scenario.base, None)["observation"]
    limit = round(SECONDS * course.policy_frequency)
    if not 0 < (blueprint.step_limit or 0) <= 2 * limit:
        tables["arguments"] = scenario.arguments | {"max_episode_steps": limit}
    road, arrives = blueprint.road, not blueprint.road.arrival_keys.keys().isdisjoint(scenario.config)
    for name, values in aim.traffic.items() if blueprint.driver_class is IDMVehicle else ():
        if f"traffic.{name}" not in road.ignored and (arrives or name != "arrival_rate"):
            tables["traffic"][name] = tables["traffic"][name] or {
                "choice": [float(value) for value in values]
            }
    return load_scenario(Scenario.model_validate(tables | {"stock": False, "recipes": {}}))
