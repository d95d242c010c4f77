import subprocess
import sys


def test_a_mirrored_stock_id_is_not_called_out_of_date():
    script = "import drive_risk, gymnasium; gymnasium.make('drive_risk/intersection-v0')"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "out of date" not in done.stderr
