import pytest

from drive_risk.errors import InputError
from drive_risk.risk import CVaR, Entropic, EVaR, Mean, MeanStd, VaR, Wang, parse_risk


@pytest.mark.parametrize(
    "measure", [Mean(), CVaR(1 / 3), VaR(1), EVaR(1e-9), Wang(-10), Entropic(-1e20), MeanStd(0)], ids=str
)
def test_text_round_trips(measure):
    assert parse_risk(str(measure)) == measure
    assert parse_risk(measure) is measure


def test_case_and_spaces_do_not_matter():
    assert str(parse_risk(" CVaR : .25 ")) == "cvar:0.25"


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("cvar:25", "for 25% write 0.25"),
        ("cvar:0", "above 0"),
        ("cvar:nan", "finite"),
        ("entropic:-inf", "finite"),
        ("cvar:0,25", "decimal comma"),
        ("cvar", "needs a number for alpha"),
        ("mean:1", "takes no number"),
        ("entropy:-1", "did you mean 'entropic'"),
        (0.25, "such as 'cvar:0.25'"),
    ],
)
def test_bad_text_gets_one_line_naming_the_cause(spec, cause):
    with pytest.raises(InputError, match=cause) as error:
        parse_risk(spec)
    assert "\n" not in str(error.value)
