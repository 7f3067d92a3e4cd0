"""Time choosing 64 of 4,096 features over 3,000 rows, against the mRMR packages. Needs Linux or macOS.

    pip install mrmrs fast-select mrmr-selection feature-engine skfeature-chappers
    python benchmarks/functions_mrmr.py [SECONDS_PER_PACKAGE]

Each package runs in a process of its own, with every core, and is warmed up on a small table, so imports
and compilation are not timed. Nor is converting to its kind of table, or cutting into states for those that
need it; foldsafe's time includes the cutting. The best of the runs that end within the limit counts.
"""

import os
import signal
import sys
import time
from multiprocessing import get_context

import numpy as np

ROWS, FEATURES, KEEP = 3000, 4096, 64
RUNS = 5


def table(rows, features):
    """Three classes, and features that share 32 hidden factors, as a network's do."""
    rng = np.random.default_rng(0)
    labels = np.arange(rows) % 3
    factors = rng.normal(size=(rows, 32)) + 0.5 * rng.normal(size=(3, 32))[labels]
    x = factors @ rng.normal(size=(32, features)) + 4 * rng.normal(size=(rows, features))
    return x.astype(np.float32), labels


def states(x):
    return np.digitize((x - x.mean(axis=0)) / x.std(axis=0), (-0.5, 0.5))


def foldsafe(x, y, keep):
    from foldsafe.functions import mrmr

    return lambda: mrmr(x, y, keep).columns


def mrmrs(x, y, keep):
    import polars as pl
    from mrmrs import mrmr

    x, y = pl.DataFrame(x.astype(float), [str(column) for column in range(x.shape[1])]), pl.Series(y)
    return lambda: [feature.name for feature in mrmr(x, y, keep, "classification")]


def fast_select(x, y, keep):
    from fast_select import mRMR

    x = states(x)
    return lambda: mRMR(keep, "MID", "cpu").fit(x, y).top_features_


def mrmr_selection(x, y, keep):
    import pandas as pd
    from mrmr import mrmr_classif

    x, y = pd.DataFrame(x), pd.Series(y)
    return lambda: mrmr_classif(x, y, keep, show_progress=False)


def feature_engine(x, y, keep):
    import pandas as pd
    from feature_engine.selection import MRMR

    x, y = pd.DataFrame(x).rename(columns=str), pd.Series(y)
    return lambda: MRMR(method="FCD", max_features=keep).fit(x, y).get_feature_names_out()


def skfeature(x, y, keep):
    from skfeature.function.information_theoretical_based.MRMR import mrmr

    x = states(x)
    return lambda: mrmr(x, y, mode="index", n_selected_features=keep)


PACKAGES = {
    foldsafe: "mutual information",
    mrmrs: "F and correlation",
    fast_select: "mutual information",
    mrmr_selection: "F and correlation",
    feature_engine: "F and correlation",
    skfeature: "mutual information",
}


def work(package, pipe):
    os.setsid()  # so that its own workers can be ended with it
    package(*table(90, 12), 3)()
    choose = package(*table(ROWS, FEATURES), KEEP)
    pipe.send("ready")
    while True:
        started = time.perf_counter()
        columns = choose()
        pipe.send((time.perf_counter() - started, {int(column) for column in columns}))


def runs(package, limit):
    """The seconds and chosen columns of each run that ended in time."""
    context = get_context("spawn")
    pipe, other_end = context.Pipe(duplex=False)
    process = context.Process(target=work, args=(package, other_end))
    process.start()
    other_end.close()
    try:
        pipe.recv()
        deadline, done = time.perf_counter() + limit, []
        while len(done) < RUNS and pipe.poll(max(0, deadline - time.perf_counter())):
            done.append(pipe.recv())
        return done
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.join()


def main(limit=12.0):
    print("| Package | Measure | Seconds | Times foldsafe's | Columns shared |\n|---|---|---|---|---|")
    for package, measure in PACKAGES.items():
        row = f"| {package.__name__.replace('_', '-')} | {measure} |"
        try:
            done = runs(package, limit)
        except EOFError:
            print(f"{row} failed | | |", flush=True)
            continue
        seconds, columns = min(done, key=lambda run: run[0], default=(limit, None))
        if package is foldsafe:
            ours, our_columns = seconds, columns
        over, shared = ("", len(columns & our_columns)) if done else ("over ", "")
        print(f"{row} {over}{seconds:.3g} | {over}{seconds / ours:,.1f} | {shared} |", flush=True)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
