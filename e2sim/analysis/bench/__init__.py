"""Benchmarks. Each group is a module that exposes `run_benchmarks()`."""

GROUPS = ("controller", "rc", "rmr", "loop", "music", "radio", "predict", "evaluate")
DOA_PY_GROUPS = ("music", "radio")
