"""Each notebook runs in a kernel of its own at a small budget, and what it computed is checked."""

import base64
import io
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from PIL import Image

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
MAX_BYTES = 1_000_000

# For each notebook: its budget, text that it must print, and a cell that is run after its last one.
EXPECTED = {
    "1_train_evaluate_watch": (
        0.02,
        r"Sentinel on intersection, 80 episodes: collisions",
        """
assert model.num_timesteps >= 8000 and len(callback.history) >= 8
assert scripted.success_rate.low > 0.5 > scripted.collision_rate.high
assert ours.episodes["seed"].equals(scripted.episodes["seed"])
for column in ("seed", "outcome", "length"):
    assert replayed.episodes[column].iloc[0] == worst[column].iloc[0]
""",
    ),
    "2_your_sb3_script": (
        0.02,
        r"PPO with both, 40 episodes: collisions .* m/s",
        """
assert difference < 1e-5
assert len(results) == 3 and all(20 <= result.mean_speed.value <= 30 for result in results.values())
assert budgeted.recent_rate > budgeted.rate and budgeted.penalty > 0
""",
    ),
    "3_kinds_of_risk": (
        0.3,
        r"The last agent takes action 1",
        """
np.testing.assert_allclose(entropic, np.outer(betas, spreads.numpy() ** 2) / 2, atol=0.01)
np.testing.assert_allclose(cvar, -np.outer(norm.pdf(norm.ppf(alphas)) / alphas, spreads.numpy()), atol=0.01)
tail = norm.pdf(norm.ppf(0.25)) / 0.25
np.testing.assert_allclose(list(risks.values()), [0.625, -1, 0.625 - tail, -1 - tail], atol=0.01)
between_the_humps = probs.mean(1)[:, abs(atoms - 0.975) < 0.01].sum(1)
assert between_the_humps[0] < 0.15 and between_the_humps[1] > 0.6
""",
    ),
    "4_carl_and_stress": (
        0.1,
        r"stress: +collisions \d.*crashes to study",
        """
assert all(exact_cvar(actions, 0.01) < exact_cvar(actions, 1) for actions in policies.values())
assert len(found.failures) > 2 * plain.ended("collision").sum()
assert found.collision_rate.low < plain.collision_rate.high
assert plain.collision_rate.low < found.collision_rate.high
assert replayed.episodes["collision_kind"].tolist() == [failure.kind]
""",
    ),
    "5_unknown_traffic": (
        0.025,
        r"new belief on intersection-aggressive, 100 episodes: collisions",
        """
prior, posterior = draws[0]["speed"], draws[20]["speed"]
assert 1.15 < posterior.mean() < 1.45 and posterior.std() < prior.std() / 2
assert local.belief.intervals()["speed"][0] < visitor.belief.intervals()["speed"][0]
assert visitor.belief.n_episodes == 20 and visitor.imagined_timesteps > visitor.num_timesteps
""",
    ),
    "6_shield_a_policy": (
        0.1,
        r"Certified for at most",
        """
assert before.collision_rate.low > 0.1 and after.collision_rate.high < before.collision_rate.low / 2
assert certificate.choice and after.override_rate.value > 0.05 and overrides
""",
    ),
}


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def pictures(notebook):
    shown = [item for output in outputs(notebook) for item in output.get("data", {}).items()]
    return [
        Image.open(io.BytesIO(base64.b64decode(data))) for kind, data in shown if kind.startswith("image/")
    ]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_runs_at_a_small_budget(path, tmp_path, monkeypatch):
    budget, printed, checks = EXPECTED[path.stem]
    notebook = nbformat.read(path, as_version=4)
    stored = [picture.format for picture in pictures(notebook)]
    first = next(cell for cell in notebook.cells if cell.cell_type == "code")
    assert re.fullmatch(r"BUDGET = 1\.0  # .*", first.source)
    first.source = f"BUDGET = {budget}"
    notebook.cells.append(nbformat.v4.new_code_cell(checks))

    monkeypatch.delenv("MPLBACKEND")  # so that the kernel draws into the notebook
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()

    assert re.search(printed, "".join(output.get("text", "") for output in outputs(notebook)))
    assert all(len(picture.convert("L").getcolors()) > 10 for picture in pictures(notebook))
    assert [picture.format for picture in pictures(notebook)] == stored


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_is_stored_as_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert pictures(notebook) and path.stat().st_size < MAX_BYTES
    for output in outputs(notebook):
        assert output.output_type != "error" and output.get("name") != "stderr"
        assert not re.search(r"(^|[\s'\"])/\w+/", output.get("text") or output["data"]["text/plain"])
