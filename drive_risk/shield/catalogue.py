"""Finds the guardian for an env: the one that was named, or one that ships with the package."""

from functools import cache
from pathlib import Path

from drive_risk.envs.sighting import Setting
from drive_risk.errors import InputError
from drive_risk.shield.guardian import SUFFIX, Guardian

SHIPPED = Path(__file__).with_name("guardians")
REMEDY = "`drive-risk shield SCENARIO` trains one in minutes; pass its file as guardian=, or with --guardian"


@cache
def shipped_guardians() -> dict[str, Guardian]:
    return {path.stem: Guardian.load(path) for path in sorted(SHIPPED.glob(f"*{SUFFIX}"))}


def guardian_for(setting: Setting, named: Guardian | None) -> Guardian:
    """Of those for the env's course, one that trained with imperfect sensors if the env has such."""

    def misfit(guardian: Guardian) -> tuple[bool, int, bool]:
        course, sensing = guardian.design.course, guardian.design.scenario.sensing
        other_road = course.lanes != setting.course.lanes
        return other_road, len(course.differences(setting.course)), sensing.exact != setting.exact_sensors

    nearest = named or min(shipped_guardians().values(), key=misfit)
    if differences := nearest.design.course.differences(setting.course):
        whose = f"the guardian of {nearest.design.scenario.name}"
        problem = f"{whose} does not fit this env, which has {' and '.join(differences)}"
        if named is None:
            problem = (
                "no guardian ships for this env's lanes"
                if misfit(nearest)[0]
                else f"{problem}; no other fits"
            )
        raise InputError(f"{problem}. {REMEDY}")
    return nearest
