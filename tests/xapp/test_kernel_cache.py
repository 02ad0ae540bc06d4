"""The kernel cache, through separate processes that share a cache directory."""

import os
import subprocess
import sys

import pytest

from tests.paths import ROOT

pytestmark = pytest.mark.slow

CALLEE = """
from xapp.jit import jit
from scaling.constants import SCALE

@jit
def scale_value(value):
    return SCALE * value + {offset}
"""
CALLER = """
from scaling import scale_value  # a re-export
from xapp.jit import jit

@jit
def scale_twice(value):
    return scale_value(scale_value(value))
"""
MAIN = "from caller import scale_twice as f; print(f(1), f.stats.cache_hits.total())"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "scaling").mkdir()
    (tmp_path / "scaling/__init__.py").write_text("from scaling.callee import scale_value")
    (tmp_path / "scaling/constants.py").write_text("SCALE = 2")
    (tmp_path / "scaling/callee.py").write_text(CALLEE.format(offset=0))
    (tmp_path / "caller.py").write_text(CALLER)
    return tmp_path


def run_kernel(project):
    """The kernel's result and its count of cache hits."""
    variables = {"NUMBA_CACHE_DIR": str(project / "cache"), "PYTHONPATH": str(ROOT)}
    output = subprocess.check_output(
        [sys.executable, "-B", "-c", MAIN], cwd=project, env=os.environ | variables
    )
    return tuple(map(int, output.split()))


def test_an_edited_callee_or_constant_is_recompiled_behind_a_reexport(project):
    assert run_kernel(project) == (4, 0)
    (project / "scaling/callee.py").write_text(
        "# Only a comment changed." + CALLEE.format(offset=0)
    )
    assert run_kernel(project) == (4, 1)
    (project / "scaling/callee.py").write_text(CALLEE.format(offset=1))
    assert run_kernel(project) == (7, 0)
    (project / "scaling/constants.py").write_text("SCALE = 3")
    assert run_kernel(project) == (13, 0)


def test_empty_and_truncated_entries_are_replaced(project):
    run_kernel(project)
    (path,) = (project / "cache").iterdir()
    for kept_share in 0.5, 0:
        os.truncate(path, int(kept_share * path.stat().st_size))
        assert run_kernel(project) == (4, 0)
    assert run_kernel(project) == (4, 1)


def test_an_unwritable_cache_only_costs_a_compilation(project):
    (project / "cache").write_text("a file, so that not even root can create entries below it")
    assert run_kernel(project) == (4, 0)


@pytest.mark.parametrize(
    ("expression", "imports_compiler"),
    [("value + 1", False), ("np.full(3, value).sum()", False), ("int(hash('a') != 0)", True)],
)
def test_cached_kernel_runs_and_imports_the_compiler_only_if_needed(
    project, expression, imports_compiler
):
    (project / "caller.py").write_text(
        "import atexit, sys\nimport numpy as np\nfrom xapp.jit import jit\n"
        "atexit.register(lambda: print(int('numba.np.polynomial' in sys.modules)))\n"
        f"@jit\ndef scale_twice(value):\n    return {expression}\n"
    )
    expected, _, _ = run_kernel(project)
    assert run_kernel(project) == (expected, 1, imports_compiler)
