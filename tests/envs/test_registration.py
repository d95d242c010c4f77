import subprocess
import sys


def test_a_mirrored_stock_id_is_not_called_out_of_date():
    script = "import drive_risk, gymnasium; gymnasium.make('drive_risk/intersection-v0')"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "out of date" not in done.stderr


def test_importing_the_package_leaves_the_warning_filters_alone():
    script = "import gymnasium, warnings; before = warnings.filters[:]; import drive_risk\n"
    subprocess.run([sys.executable, "-c", script + "assert warnings.filters == before"], check=True)
