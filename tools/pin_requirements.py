"""Regenerate requirements.txt from pyproject.toml, at the latest releases. Run by `make pins`."""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EXTRAS = ("test", "bench", "dev")
HEADER = """\
# Every dependency, direct or not, for make, CI and the image. `make pins` regenerates this file.
# Install with --no-deps. Each line's comment names the groups that need it.
"""
# ricxappframe caps protobuf only for `entities.rnib`, which we do not import.
# Only doa_py's plots use scikit-image, which has no wheel for Python 3.15 and is slow to compile.
OVERRIDES = "protobuf>=7\nscikit-image; sys_platform == 'never'\n"
# doa_py imports cvxpy, but its MUSIC never calls this solver, which has no wheel for Python 3.15.
EXCLUDED_PACKAGE = "osqp"


def resolve_pins(overrides_path: Path, constraints_path: Path, *options: str) -> list[str]:
    """The `name==version` lines that `uv pip compile` resolves with `options`."""
    command = [sys.executable, "-m", "uv", "pip", "compile", str(ROOT / "pyproject.toml")]
    command += ["--quiet", "--no-header", "--no-annotate", f"--no-emit-package={EXCLUDED_PACKAGE}"]
    command += [f"--overrides={overrides_path}", f"--constraints={constraints_path}", *options]
    return subprocess.check_output(command, text=True).splitlines()


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        paths = overrides_path, constraints_path = (
            Path(directory, "overrides"),
            Path(directory, "pins"),
        )
        overrides_path.write_text(OVERRIDES)
        constraints_path.touch()
        pins = resolve_pins(*paths, "--all-extras")
        constraints_path.write_text("\n".join(pins))
        product_pins = resolve_pins(*paths)
        extra_pins = {extra: resolve_pins(*paths, f"--extra={extra}") for extra in EXTRAS}
    lines = []
    for pin in pins:
        groups = ["product"] if pin in product_pins else [e for e in EXTRAS if pin in extra_pins[e]]
        lines.append(f"{pin}  # {' '.join(groups)}\n")
    (ROOT / "requirements.txt").write_text(HEADER + "".join(lines))


if __name__ == "__main__":
    main()
