from pathlib import Path

from PIL import Image


def test_the_commands_take_a_shield(cli, refused):
    shown = cli("evaluate reckless --scenario intersection --shield --episodes 20").out
    assert "shielded reckless" in shown and "Steps overridden" in shown
    assert (
        "--shield --caution "
        in cli("calibrate reckless --scenario roundabout --shield --max-collision-rate 20% --episodes 30").out
    )
    assert "success" in cli("replay reckless --scenario roundabout --caution 2 --seed 1 --out a.gif").out
    assert Image.open("a.gif").n_frames > 50
    refused("evaluate reckless --scenario highway --caution -1", "caution must be at least")
    refused("evaluate reckless --scenario two-way-v0 --shield", "drive-risk shield SCENARIO")


def test_shield_trains_a_guardian_for_another_frequency_and_replaces_no_other_file(cli, refused):
    Path("quick.toml").write_text('extends = "intersection"\n[config]\npolicy_frequency = 3\nduration = 5\n')
    refused("evaluate reckless --scenario quick.toml --shield", "policy_frequency 3")
    refused("shield quick.toml --out quick.toml", "is no guardian")
    refused("shield highway-continuous", "ContinuousAction")
    assert "shielded flat out" in cli("shield quick.toml --steps 200 --episodes 5").out
    cli("shield quick.toml --steps 16 --episodes 1")
    assert sorted(path.name for path in Path().glob("*.guardian")) == ["quick-2.guardian", "quick.guardian"]
    line = "reckless --scenario quick.toml --guardian quick.guardian --episodes 5"
    assert "Steps overridden" in cli(f"evaluate {line}").out
    assert "--guardian quick.guardian" in cli(f"calibrate {line} --max-collision-rate 99.99%").out
