import os
import shutil
import subprocess
import sys
from pathlib import Path

import drive_risk

SCRIPT = """
import numpy as np
from drive_risk.sim.kernels.safety import measure_step
from drive_risk.sim.records import CAR, FACTS
cars, facts = np.zeros(2, CAR), np.zeros(1, FACTS)
cars[["x", "speed", "cos", "half_length", "is_ego"]] = [(0, 10, 1, 2.5, True), (25, 0, 1, 2.5, False)]
measure_step(facts, cars, 0)
print(facts["ttc"][0])
"""


def test_compiled_code_is_reused_until_a_file_that_it_calls_into_changes(tmp_path):
    package = Path(drive_risk.__file__).parent
    shutil.copytree(
        package, tmp_path / "drive_risk", ignore=shutil.ignore_patterns("__pycache__", "pretrained")
    )
    (tmp_path / "drive_risk/__init__.py").write_text("")
    variables = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run():
        done = subprocess.run(
            [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return float(done.stdout), done.stderr.count("compiling")

    assert [run(), run()] == [(2.0, 1), (2.0, 0)]
    called = tmp_path / "drive_risk/sim/kernels/collisions.py"
    called.write_text(called.read_text().replace("return car.half_length *", "return 2 * car.half_length *"))
    assert run() == (1.5, 1)
