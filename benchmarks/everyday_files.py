"""The everyday benchmark's calls that read files. Each is a name, a peer's name, and the two calls.

The peers only parse. `read_table` also finds the layout, and checks and surveys every cell.
"""

from functools import partial

import duckdb
import pandas as pd
from scipy.io import loadmat, savemat

import steadymax as smx
from benchmarks.everyday_models import as_frame, made_up


def plain_matlab(path):
    variables = loadmat(path)
    return as_frame(variables["X"]).assign(y=variables["y"])


def plain_duckdb(path):
    with duckdb.connect() as database:
        return database.read_csv(str(path)).df()


def reading(folder, rows, columns, classes):
    X, y = made_up(rows, columns, classes)
    table = as_frame(X.round(5)).assign(label=[f"class {label}" for label in y])
    table.to_csv(folder / "table.csv", index=False)
    table.to_excel(folder / "table.xlsx", index=False)
    table.to_parquet(folder / "table.parquet")
    savemat(folder / "table.mat", {"X": X, "y": y[:, None]})
    for suffix, peer, plain in [
        ("csv", "pandas", pd.read_csv),
        ("csv", "DuckDB to pandas", plain_duckdb),
        ("xlsx", "pandas", pd.read_excel),
        ("parquet", "pandas", pd.read_parquet),
        ("mat", "SciPy, pandas", plain_matlab),
    ]:
        path = folder / f"table.{suffix}"
        name = f"`read_table`, .{suffix}" + ", beside its parser" * (plain is plain_duckdb)
        yield name, peer, partial(smx.read_table, path), partial(plain, path)
