"""The table and the plot of `accuracy`."""

from collections import defaultdict

import numpy as np

# Added to both losses of a ratio, so that losses near zero do not decide it.
SLACK = {"binary": 0.001, "multiclass": 0.01, "regression": 0.0}


def ratios(tables, results):
    """Each system's loss over the best peer's on each table; over the first system's if no peer."""
    peers = [system for system in results if not system.name.startswith("dbautoml")]
    found = {system: {} for system in results}
    for table in tables:
        rivals = [results[each].get(table) for each in peers or list(results)[:1]]
        if losses := [run["loss"] for run in rivals if run]:
            for system, runs in results.items():
                if table in runs:
                    slack = SLACK[table.task]
                    found[system][table] = (runs[table]["loss"] + slack) / (min(losses) + slack)
    return found


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values))))) if values else float("nan")


def print_table(tables, results):
    def row(*cells):
        print("| " + " | ".join(cells) + " |")

    row("Data set", *map(str, results))
    row("---", *["---:"] * len(results))
    for table in tables:
        row(
            table.name, *(f"{r[table]['loss']:.5g}" if table in r else "" for r in results.values())
        )
    by_system = ratios(tables, results).values()
    row("Loss ratio", *(f"{geometric_mean(each.values()):.3f}" for each in by_system))
    seconds = [[run["fit_seconds"] for run in runs.values()] or [0] for runs in results.values()]
    row("Mean seconds", *(f"{np.mean(each):.1f}" for each in seconds))
    row("Longest", *(f"{max(each):.1f}" for each in seconds))
    for system, runs in results.items():
        if any("reported" in run for run in runs.values()):
            print(f"\n{system}: {honesty(runs)}", end="")
        for table, run in runs.items():
            if "covered" in run:
                print(f"; 90% intervals cover {run['covered']:.1%} of {table.name}", end="")
    print()


def honesty(runs):
    """How the reported score stood against the test score, in its own standard errors."""
    gaps = []
    for table, run in runs.items():
        score, low, high = run["reported"]
        flattery = (score - run["score"]) * (1 if table.task == "binary" else -1)
        # The test split has a third of the rows, so the gap varies twice as much as the score.
        gaps.append(flattery / (2 * (high - low) / 3.92))
    within = sum(abs(gap) < 1.96 for gap in gaps)
    return (
        f"the reported score flatters by {np.mean(gaps):+.2f} standard errors on average, and is "
        f"consistent with the test score on {within} of {len(gaps)}"
    )


def plot(tables, results, path):
    from matplotlib.figure import Figure

    lines = defaultdict(list)
    for system, found in ratios(tables, results).items():
        if len(found) == len(tables):
            seconds = np.mean([run["fit_seconds"] for run in results[system].values()])
            lines[system.name].append((seconds, geometric_mean(found.values())))
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, points in lines.items():
        colour = "#0b6bcb" if name.startswith("dbautoml") else "#666666"
        axes.plot(*zip(*sorted(points), strict=True), "o-", color=colour)
        axes.annotate(name, min(points), (8, 4), textcoords="offset points", color=colour)
    axes.set(
        xscale="log", xlabel="Mean seconds to fit", ylabel="Loss / best peer's (lower is better)"
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.15)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
