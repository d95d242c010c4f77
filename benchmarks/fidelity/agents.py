"""Evaluates trained runs on highway-env itself, beside the engine on the same seeds.

python -m benchmarks.fidelity.agents RUN [RUN ...]
"""

import sys

from drive_risk import Evaluation, evaluate, load

EPISODES = 500

if __name__ == "__main__":
    for folder in sys.argv[1:]:
        reported = Evaluation.load(folder)
        replayed = evaluate(load(folder), reported.scenario, episodes=EPISODES, backend="highway-env")
        endings = [run.episodes[["outcome", "length"]].head(EPISODES) for run in (reported, replayed)]
        same = endings[0].eq(endings[1]).all(axis=1).sum()
        print(f"{reported!r}\n{replayed!r}\nsame outcome and length: {same}")
