"""The limits of Sentinel's settings, checked at construction and after loading."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from drive_risk.errors import InputError
from drive_risk.files import first_problem
from drive_risk.limits import check_version

FORMAT_VERSION = 1

Fraction = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]


class Limits(BaseModel):
    """Each field is an attribute of `Sentinel`."""

    model_config = ConfigDict(from_attributes=True, allow_inf_nan=False)

    objective: Literal["composite", "static"]
    n_members: Annotated[int, Field(ge=1, le=256)]
    n_atoms: Annotated[int, Field(ge=2, le=4096)]
    v_min: float | None
    v_max: float | None
    mask_probability: Annotated[float, Field(gt=0, le=1)]
    ftrl_lambda: Annotated[float, Field(ge=0)]
    transitions_per_update: Annotated[float, Field(gt=0)]
    batch_size: Annotated[int, Field(ge=1, le=2**16)]
    buffer_size: Annotated[int, Field(ge=1, le=10**9)]
    n_steps: Annotated[int, Field(ge=1, le=1000)]
    target_update_interval: Count | None
    neutral_fraction: Fraction
    gamma: Fraction
    tau: Fraction
    exploration_initial_eps: Fraction
    exploration_final_eps: Fraction

    @model_validator(mode="after")
    def _range_is_whole(self) -> Self:
        if (self.v_min is None) != (self.v_max is None):
            raise ValueError("give both v_min and v_max, or neither")
        if self.v_min is not None and self.v_max is not None and self.v_min >= self.v_max:
            raise ValueError("v_min must be below v_max")
        return self


def check_settings(model: object, format_version: int) -> None:
    """Refuse a model from a newer release, or one whose settings are out of range."""
    check_version("this Sentinel", format_version, FORMAT_VERSION)
    try:
        Limits.model_validate(model)
    except ValidationError as error:
        problem = error.errors()[0]
        reason = first_problem(error) if problem["loc"] else problem["msg"].removeprefix("Value error, ")
        raise InputError(f"Sentinel: {reason}") from None
