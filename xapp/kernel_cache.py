"""The on-disk cache of compiled kernels.

numba's own cache is keyed by the time stamp of a kernel's file, so it misses changes to callees,
and a damaged index makes every later run fail. Here an entry is one file, named by a digest of all
its inputs and prefixed by a checksum. An entry that is missing, damaged or unwritable costs only a
compilation.
"""

import contextlib
import hashlib
import os
import pickle
import sys
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from xapp.errors import InputError
from xapp.files.output import write_atomically
from xapp.kernel_digest import compute_kernel_digest

_DIRECTORY = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("beam-xapp"))
_TOOLCHAIN = (
    sys.version,
    np.__version__,
    numba.__version__,
    llvmlite.__version__,
    numba.config.BOUNDSCHECK,
    numba.config.OPT,
)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """The compiled overloads of one kernel. The method names are numba's."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """The cached compilation for `signature`, or None if there is no intact one."""
        try:
            entry = self._get_entry_path(signature, target_context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
        if checksum != hashlib.sha256(payload).digest():
            return None
        _register_symbols(payload, target_context)
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # the code holds addresses of this process
            return
        path = self._get_entry_path(signature, result.codegen)
        payload = serialize.dumps(result._reduce())
        with contextlib.suppress(OSError, InputError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)

    def _get_entry_path(self, signature: Any, codegen: Any) -> Path:
        digest = compute_kernel_digest(self._dispatcher)
        key = repr((digest, signature, codegen.magic_tuple(), _TOOLCHAIN))
        name = self._dispatcher.py_func.__name__
        return _DIRECTORY / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.kernel"


def _register_symbols(payload: bytes, target_context: Any) -> None:
    """Register the run-time symbols that a kernel's object code names.

    numba's own cache calls `refresh`, which imports the whole compiler and scipy.linalg. That takes
    a quarter of a short command, and only these two groups of symbols depend on it.
    """
    if b"_numba_hashsecret" in payload:
        target_context.refresh()
    elif b"NRT_" in payload:
        rtsys.initialize(target_context)
