"""Run stable-baselines3's own DQN tests with Sentinel in DQN's place.

    python -m benchmarks.methods.sb3_suite [pytest options]
    python -m benchmarks.methods.sb3_suite her    # its HER performance test, over ten seeds and for DQN too

pip fetches the source distribution of the installed version into a temporary folder. `test_utils.py` is
left out: it needs the Atari emulator, and its one use of DQN only constructs a policy.
"""

import contextlib
import inspect
import io
import os
import runpy
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest
import stable_baselines3

from drive_risk import Sentinel


class OnlyDQN:
    """A pytest plugin that keeps the cases in which the class runs."""

    def pytest_collection_modifyitems(self, items: list[pytest.Function]) -> None:
        items[:] = [item for item in items if self.uses_dqn(item)]

    @staticmethod
    def uses_dqn(item: pytest.Function) -> bool:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        return any(value is Sentinel for value in parameters) or "DQN(" in inspect.getsource(item.function)


def fetch_source(folder: Path) -> Path:
    """Unpack the source distribution under `folder`, and return its root."""
    wanted = f"stable-baselines3=={stable_baselines3.__version__}"
    download = ["download", "--quiet", "--no-deps", "--no-binary", "stable-baselines3", "--dest", str(folder)]
    subprocess.run([sys.executable, "-m", "pip", *download, wanted], check=True)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")
    return next(folder.glob("*/tests")).parent


def her_passes(algorithm: type) -> int:
    """On how many of ten seeds the HER performance test passes."""
    test, passes = runpy.run_path("tests/test_her.py")["test_performance_her"], 0
    for seed in range(10):
        test.__globals__["DQN"] = lambda *given, own=seed, **named: algorithm(*given, **named | {"seed": own})
        with contextlib.suppress(AssertionError), contextlib.redirect_stdout(io.StringIO()):
            test(10)
            passes += 1
    return passes


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(fetch_source(Path(folder)))
        if sys.argv[1:] == ["her"]:
            for algorithm in (stable_baselines3.DQN, Sentinel):
                print(f"{algorithm.__name__} passes on {her_passes(algorithm)} of 10 seeds", flush=True)
            return 0
        users = [str(path) for path in sorted(Path("tests").glob("test_*.py")) if "DQN" in path.read_text()]
        users.remove(str(Path("tests/test_utils.py")))
        stable_baselines3.DQN = Sentinel
        return pytest.main(["-q", *users, *sys.argv[1:]], plugins=[OnlyDQN()])


if __name__ == "__main__":
    sys.exit(main())
