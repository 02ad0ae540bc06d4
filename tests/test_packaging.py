"""The declared dependencies, their pins, the Makefile and the image's build steps."""

import ast
import importlib.metadata
import re
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.paths import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
GROUPS = {"product": PROJECT["dependencies"], **PROJECT["optional-dependencies"]}


def list_imported_packages(directory):
    for path in (ROOT / directory).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


@pytest.mark.parametrize("group", GROUPS)
def test_every_dependency_is_pinned_to_an_allowed_version(group):
    text = (ROOT / "requirements.txt").read_text()
    assert "://" not in text
    versions = dict(re.findall(rf"^(\S+)==(\S+) +#.* (?:product|{group})\b", text, re.M))
    for requirement in map(Requirement, GROUPS[group]):
        version = versions.get(canonicalize_name(requirement.name))
        assert version and version in requirement.specifier, f"run `make pins` for {requirement}"


@pytest.mark.slow
def test_every_imported_package_is_declared():
    declared = {canonicalize_name(Requirement(r).name) for r in GROUPS["product"] + GROUPS["bench"]}
    distributions = importlib.metadata.packages_distributions()
    imported = {*list_imported_packages("xapp"), *list_imported_packages("e2sim")}
    for package in imported - sys.stdlib_module_names - {"xapp", "e2sim"}:
        assert declared & set(map(canonicalize_name, distributions.get(package, [package]))), (
            package
        )


def test_make_refuses_an_older_python_in_one_line(program, tmp_path):
    for name in "Makefile", "pyproject.toml", "requirements.txt":
        (ROOT / name).copy_into(tmp_path)
    older_python = tmp_path / "python"
    older_python.write_text(
        f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.version_info = (3, 14); $2"'
    )
    older_python.chmod(0o755)
    command = [program("make"), "demo", f"PYTHON={older_python}"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env={})
    (line,) = result.stderr.splitlines()
    assert result.returncode != 0
    assert "needs Python 3.15" in line
    assert not (tmp_path / ".venv").exists()


@pytest.mark.slow
def test_image_warm_up_compiles_the_control_range_check():
    dockerfile = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    (warm_up,) = re.findall(r'python -P -c "(.*?)"', dockerfile)
    # A kernel has a signature once it is compiled. Only a node that decodes controls needs this.
    check = (
        "from xapp.e2.beam.ranges import are_beams_in_range; assert are_beams_in_range.signatures"
    )
    subprocess.run([sys.executable, "-c", f"{warm_up}; {check}"], cwd=ROOT, check=True)


def test_actionlint_passes(program):
    workflows = list((ROOT / ".github" / "workflows").glob("*.yml"))
    assert workflows
    result = subprocess.run([program("actionlint"), *workflows], capture_output=True, text=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")
