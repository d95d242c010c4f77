"""Risk measures written as text, such as "cvar:0.25"."""

from dataclasses import fields

from drive_risk.errors import InputError, unknown_name
from drive_risk.risk.measures import MEASURES, RiskMeasure

RiskSpec = str | RiskMeasure


def parse_risk(spec: RiskSpec) -> RiskMeasure:
    """Read "mean" or "NAME:NUMBER", in any case. A measure passes through unchanged."""
    if isinstance(spec, RiskMeasure):
        return spec
    if not isinstance(spec, str):
        raise InputError(f"a risk measure is text such as 'cvar:0.25' or a RiskMeasure, not {spec!r}")
    name, colon, number = (part.strip() for part in spec.lower().partition(":"))
    if name not in MEASURES:
        raise unknown_name("risk measure", name, MEASURES)
    measure = MEASURES[name]
    if not fields(measure):
        if colon:
            raise InputError(f"risk measure {spec!r}: {name} takes no number")
        return measure()
    try:
        parameters = [float(number)]
    except ValueError:
        problem = "has a decimal comma" if "," in number else f"needs a number for {fields(measure)[0].name}"
        raise InputError(f"risk measure {spec!r} {problem}; write it like '{name}:0.25'") from None
    return measure(*parameters)
