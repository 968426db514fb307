import os
import subprocess
import sys

import numpy as np
import pytest

from compendium.activation import tanh

CALLEE = """
from compendium.jit import compile_kernel
OFFSET = 0

@compile_kernel()
def scale(x):
    return 2 * x
"""
CALLER = """
from callee import OFFSET, scale
from compendium.jit import compile_kernel

@compile_kernel()
def apply(x):
    return scale(x) + OFFSET

print(apply(10), sum(apply.stats.cache_hits.values()))
"""
SOLVER = """
import sys
import numpy as np
from compendium.jit import compile_kernel

@compile_kernel(nogil=True)
def compute_root_product(matrix, vector):
    return np.dot(np.linalg.cholesky(matrix)[0], vector)

product = compute_root_product(4 * np.eye(2), np.array([3.0, 1.0]))
print(product, "numba.misc.gdb_hook" in sys.modules)  # Only the compiler imports that module.
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"), [("2 * x", "30 * x", "300"), ("OFFSET = 0", "OFFSET = 15", "35")]
)
def test_cache_is_invalidated_by_an_edit_in_another_module(old, new, expected, tmp_path):
    def run_caller():
        command = [sys.executable, "-B", "-c", "import caller"]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    (tmp_path / "callee.py").write_text(CALLEE)
    (tmp_path / "caller.py").write_text(CALLER)
    assert run_caller() == ["20", "0"]
    assert run_caller() == ["20", "1"]
    (tmp_path / "callee.py").write_text(CALLEE.replace(old, new))
    assert run_caller() == [expected, "0"]


def test_cached_kernel_that_calls_lapack_runs_without_the_compiler(tmp_path):
    (tmp_path / "solver.py").write_text(SOLVER)
    command = [sys.executable, "-B", "-c", "import solver"]
    outputs = [subprocess.check_output(command, cwd=tmp_path, text=True).split() for _ in range(2)]
    assert outputs == [["6.0", "True"], ["6.0", "False"]]


def test_tanh_matches_numpy():
    x = np.linspace(-40, 40, 4001)
    np.testing.assert_allclose([tanh(value) for value in x], np.tanh(x), atol=1e-11, rtol=0)


@pytest.mark.slow
def test_fresh_and_cached_kernels_round_alike(tmp_path):
    code = (
        "import numpy as np; from compendium.optimize.svr import FixedSVR;"
        "x = np.random.default_rng(0).uniform(size=(150, 5));"
        "print(FixedSVR(1e6, 0.01, 0.001).fit(x, np.sin(9 * x[:, 0])).dual_coef_.tolist())"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    fresh, cached = (
        subprocess.check_output([sys.executable, "-c", code], env=environment) for _ in range(2)
    )
    assert fresh == cached
