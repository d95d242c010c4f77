from dataclasses import dataclass

import pytest

from drive_risk import Sentinel, risk
from drive_risk.risk.measures import Distortion


@pytest.fixture(autouse=True)
def forget_new_measures():
    before = dict(risk.MEASURES)
    yield
    risk.MEASURES.clear()
    risk.MEASURES.update(before)


def test_a_new_measure_is_read_from_text_and_saved_with_an_agent(tmp_path):
    @dataclass(frozen=True)
    class Power(Distortion):
        exponent: float

        def distort(self, cdf):
            return cdf**self.exponent

    assert risk.parse_risk("power:0.5")([0, 1], [0.25, 0.75]) == pytest.approx(0.5)
    Sentinel("MlpPolicy", "CartPole-v1", aleatory_risk=Power(0.5)).save(tmp_path / "model")
    assert Sentinel.load(tmp_path / "model").q_net.rule.aleatory == Power(0.5)


def test_built_in_names_keep_their_meaning_and_abstract_classes_have_none():
    class CVaR(risk.CVaR):
        pass

    assert type(risk.parse_risk("cvar:0.5")) is risk.CVaR
    assert "distortion" not in risk.MEASURES
