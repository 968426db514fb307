import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from compendium import caching


@pytest.fixture(autouse=True)
def enable_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("COMPENDIUM_CACHE", str(tmp_path))
    monkeypatch.setenv(caching.KEY_VARIABLE, "key")
    monkeypatch.setattr(caching, "_KEYED_PACKAGES", caching._KEYED_PACKAGES | {"tests"})
    CALLS.clear()


CALLS = []


@caching.cache_result
def compute_sum(values):
    CALLS.append("sum")
    return np.sum(values)


class MeanModel:
    def __init__(self, offset):
        self.offset, self.history = offset, []

    @caching.cache_result
    def fit(self, values):
        CALLS.append("fit")
        self.mean_ = compute_sum(values) / len(values) + self.offset
        self.history.append(len(values))
        return self


def test_equal_arguments_are_computed_once():
    values = np.arange(6.0).reshape(2, 3)
    results = [compute_sum(v) for v in (values, np.asfortranarray(values), values + 1, values.T)]
    assert results == [15, 15, 21, 15] and len(CALLS) == 3


def test_method_restores_its_instance_and_inner_calls_are_not_stored(tmp_path):
    models = [MeanModel(offset) for offset in (1, 1, 2)]
    assert all(model.fit([1, 3]) is model for model in models)
    assert [(model.mean_, model.history) for model in models] == [(3, [2]), (3, [2]), (4, [2])]
    assert CALLS == ["fit", "sum"] * 2 and len(list(tmp_path.glob("calls/*"))) == 2


@pytest.mark.parametrize(
    ("variable", "value"),
    [(caching.KEY_VARIABLE, "other"), (caching.KEY_VARIABLE, ""), (caching.NO_CACHE_VARIABLE, "1")],
)
def test_entry_is_not_read(variable, value, monkeypatch):
    compute_sum([1])
    monkeypatch.setenv(variable, value)
    assert compute_sum([1]) == 1 and len(CALLS) == 2


def test_code_from_a_users_module_is_never_cached(monkeypatch):
    monkeypatch.setattr(caching, "_KEYED_PACKAGES", caching._KEYED_PACKAGES - {"tests"})
    assert [MeanModel(0).fit([2]).mean_ for _ in range(2)] == [2, 2] and CALLS.count("fit") == 2


def test_truncated_entry_is_recomputed(tmp_path):
    compute_sum([1, 2])
    (entry,) = tmp_path.glob("calls/*")
    entry.write_bytes(entry.read_bytes()[:9])
    assert compute_sum([1, 2]) == 3


def test_local_function_is_hashed_with_its_code_and_closure():
    def create_scaler(factor):
        return lambda x: factor * x

    functions = [create_scaler(2), create_scaler(2), create_scaler(3), lambda x: x, lambda x: -x]
    hashes = list(map(caching.hash_value, functions))
    assert hashes[0] == hashes[1] and len(set(hashes)) == 4


def test_hash_is_the_same_in_another_process():
    expression = "caching.hash_value(pd.DataFrame({'a': [1.5], 'b': ['x']}))"
    code = f"import pandas as pd; from compendium import caching; print({expression})"
    expected = caching.hash_value(pd.DataFrame({"a": [1.5], "b": ["x"]}))
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == expected


def test_trimming_deletes_the_least_recently_used_entry(tmp_path, monkeypatch):
    compute_sum([1])
    (old,) = tmp_path.glob("calls/*")
    os.utime(old, (0, 0))
    compute_sum([2])
    monkeypatch.setattr(caching, "MAX_CACHE_BYTES", old.stat().st_size)
    caching.trim_cache()
    assert not old.exists() and len(list(tmp_path.glob("calls/*"))) == 1
