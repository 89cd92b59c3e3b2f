"""Race contenders on one case, check that they agree, and print Markdown rows."""

import os
import statistics

from benchmarks.measure import measure

REPEATS = int(os.environ.get("REPEATS", 3))
# A contender that takes longer than this is run once.
SLOW_SECONDS = 20


def median(runs, field="seconds"):
    return statistics.median(getattr(run, field) for run in runs)


def race(title, contenders, amount, unit="MB/s", **case):
    """`contenders` maps a label to "module:function" or to that and more options. The first one is ours."""
    runs = {label: [] for label in contenders}
    for _ in range(REPEATS):  # in turns, so that a drift of the machine reaches all alike
        for label, entry in contenders.items():
            contender, options = (entry, {}) if isinstance(entry, str) else entry
            if not runs[label] or runs[label][0].seconds < SLOW_SECONDS:
                runs[label].append(measure(contender, **{**case, **options}))
    ours = next(iter(runs.values()))
    print(f"\n**{title}**\n\n| | Seconds | {unit} | First row is | Whole process, s | Memory, MB | Same contents |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for label, each in runs.items():
        seconds = median(each)
        same = "yes" if all(run.digest == ours[0].digest for run in each) else "**no**"
        print(
            f"| {label} | {seconds:.2f} | {amount / seconds:,.1f} | {seconds / median(ours):.2f}x "
            f"| {median(each, 'process_seconds'):.1f} | {max(run.memory for run in each) / 1e6:.0f} | {same} |",
            flush=True,
        )
    return runs
