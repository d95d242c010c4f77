"""The scenario schema: traffic, what the driver sees, what it is paid, and what can go wrong."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from drive_risk.errors import unknown_name
from drive_risk.limits import SENSING_LIMITS, TRAFFIC_LIMITS, check_version

FORMAT = 1

Probability = Annotated[float, Field(ge=0, le=1)]
Pair = Annotated[list[float], Field(min_length=2, max_length=2)]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise unknown_name("key", key, cls.model_fields)
        return values


class Distribution(Table):
    """One of: `uniform = [low, high]`, `normal = [mean, sd]`, `choice = [values]`."""

    uniform: Pair | None = None
    normal: Pair | None = None
    choice: Annotated[list[float], Field(min_length=1)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _accept_a_value(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Distribution) else {"choice": [value]}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(kind is not None for kind in (self.uniform, self.normal, self.choice)) != 1:
            raise ValueError("give exactly one of uniform, normal and choice")
        if (self.uniform and self.uniform[0] > self.uniform[1]) or (self.normal and self.normal[1] < 0):
            raise ValueError("write uniform as [low, high] and normal as [mean, sd]")
        return self

    @property
    def constant(self) -> float | None:
        """The only value that it gives, if there is just one."""
        values = set(self.uniform or self.choice or ())
        return values.pop() if len(values) == 1 else None


class DrawnTable(Table):
    """Parameters that are drawn anew for each episode."""

    limits: ClassVar[dict[str, tuple[float, float]]]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, (least, greatest) in self.limits.items():
            given = getattr(self, name)
            values = (given.uniform or given.choice or given.normal[:1]) if given else []
            if not all(least <= value <= greatest for value in values):
                raise ValueError(f"{name} must lie between {least} and {greatest}")
        return self


class TrafficTable(DrawnTable):
    """The other drivers. What is left out stays as in highway-env."""

    limits = TRAFFIC_LIMITS
    time_gap: Distribution | None = None  # s
    acceleration: Distribution | None = None  # m/s²
    speed: Distribution | None = None  # factor
    politeness: Distribution | None = None
    arrival_rate: Distribution | None = None  # factor


class SensingTable(DrawnTable):
    """How wrongly the other cars are observed. What is left out is 0."""

    limits = SENSING_LIMITS
    position_noise: Distribution | None = None  # m
    speed_noise: Distribution | None = None  # m/s
    dropout: Distribution | None = None  # the chance that a car is missed in a step
    latency: Distribution | None = None  # s

    @property
    def exact(self) -> bool:
        return not any(given and any(given.uniform or given.normal or given.choice) for _, given in self)


class ObservationTable(Table):
    """The nearest cars in sight (`view`) or highway-env's table or grid (`stock`), with the time left."""

    kind: Literal["view", "stock"] = "view"
    cars: int = Field(default=8, ge=0, le=1_000)
    sight: float = Field(default=100.0, gt=0)  # m


class RewardTable(Table):
    """An amount for each outcome, plus `step + speed * (position of the speed in speed_range)` per second."""

    collision: float = -3.0
    offroad: float = -3.0
    success: float = 1.0
    timeout: float = 0.0
    step: float = 0.0
    speed: float = 0.0
    speed_range: Pair = [20.0, 30.0]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.speed_range[0] >= self.speed_range[1]:
            raise ValueError("write speed_range as [low, high]")
        return self


class DisturbanceTable(Table):
    """The chance of each in a step where it can happen. At most one begins in a step."""

    hard_braking: Probability = 0.0
    failure_to_yield: Probability = 0.0
    oncoming_speeds_up: Probability = 0.0
    lost_command: Probability = 0.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(self.model_dump().values()) >= 1:
            raise ValueError("the probabilities must add up to less than 1")
        return self


class WrittenScenario(Table):
    """A scenario's tables, merged over those of the files that it extends."""

    format: int = FORMAT
    name: str
    version: int = Field(default=0, ge=0)
    description: str = ""
    base: str
    stock: bool = False  # the base's own observation, reward and ending
    config: dict[str, Any] = {}
    traffic: TrafficTable = TrafficTable()
    sensing: SensingTable = SensingTable()
    observation: ObservationTable = ObservationTable()
    goal: Literal["arrive", "survive"] | None = None  # by default, to arrive where the base has a goal
    reward: RewardTable = RewardTable()
    disturbances: DisturbanceTable = DisturbanceTable()
    recipes: dict[str, dict[str, dict[str, Any]]] = {}

    def same_episodes(self, other: WrittenScenario) -> bool:
        """Whether both are one scenario, but for the description and the recipes."""
        aside = {"description", "recipes"}
        return self.model_dump(exclude=aside) == other.model_dump(exclude=aside)

    @property
    def viewed(self) -> bool:
        """Whether the observation is the presets' view, and not highway-env's."""
        return not self.stock and self.observation.kind == "view"

    @model_validator(mode="before")
    @classmethod
    def _refuse_newer_formats(cls, values: Any) -> Any:
        if isinstance(values, dict) and isinstance(values.get("format"), int):
            check_version("the scenario", values["format"], FORMAT)
        return values
