"""The collisions that `explain` has gone through, grouped by cause."""

import pandas as pd

CAUSES = {
    "mistake": "what the driver could see showed both the danger and a way out",
    "hindsight": "other actions avoid it, but only the hidden state tells which, or that any were needed",
    "avoidable": "other actions avoid it; this backend cannot tell a mistake from hindsight",
    "unavoidable": "no other actions in the seconds before were found to avoid it",
    "not repeated": "the policy did not crash again from this seed",
}
EXAMPLES = 3


def cause_table(explained: pd.DataFrame) -> pd.DataFrame:
    """As text, a row for each cause, kind of collision and right of way, in the order of CAUSES."""
    groups = explained.fillna({"right_of_way": ""}).groupby(["cause", "collision_kind", "right_of_way"])
    order = sorted(groups, key=lambda group: (list(CAUSES).index(group[0][0]), -len(group[1])))
    rows = [
        {
            "Cause": cause,
            "Collision": kind,
            "Right of way": right,
            "Count": f"{len(part):,}",
            "Last chance (s, median)": f"{part['last_chance'].median():g}"
            if part["last_chance"].notna().any()
            else "",
            "Seeds": ", ".join(map(str, part["seed"][:EXAMPLES])),
        }
        for (cause, kind, right), part in order
    ]
    return pd.DataFrame(rows).set_index("Cause") if rows else pd.DataFrame()
