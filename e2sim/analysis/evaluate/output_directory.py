"""The output directory, and the manifest that lists the files that `evaluate` may replace."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from e2sim.analysis.evaluate.experiment import ExperimentDigests, hash_file
from e2sim.analysis.evaluate.interrupts import defer_signals
from xapp.errors import InputError
from xapp.files.output import write_atomically
from xapp.files.text import read_json_object
from xapp.validation import Model

MANIFEST_NAME = "e2sim-manifest.json"


class Manifest(Model):
    version: Literal[1, 2]
    experiment: ExperimentDigests = Field(default_factory=dict)
    """Absent in version 1."""
    sha256: dict[Annotated[str, Field(pattern=r"^(figures/)?\w[\w.-]*$")], str]
    """The digest of each file, by its relative path."""


@dataclass(frozen=True, slots=True)
class OutputDirectory:
    path: Path
    experiment: ExperimentDigests
    overwrite: bool = False
    """Whether the results of a different experiment may be replaced."""

    def check_writable(self, names: Iterable[str]) -> set[str]:
        """Raise `InputError` if writing `names` would fail or lose data.

        Return the replaceable files: those that still match their digest in the manifest.
        """
        paths = {name: self.path / name for name in names}
        for directory in sorted({path.parent for path in paths.values()}):
            _check_permission(directory)
        manifest = _read_manifest(self.path / MANIFEST_NAME)
        replaceable = {
            name
            for name, digest in manifest.sha256.items()
            if _has_digest(self.path / name, digest)
        }
        for name, path in paths.items():
            if path.exists(follow_symlinks=False) and name not in replaceable:
                cause = "was modified after" if name in manifest.sha256 else "was not written by"
                raise InputError(f"{path} {cause} an evaluation: move it, or choose another --out")
        if replaceable and not self.overwrite and manifest.experiment != self.experiment:
            difference = self._describe_difference(manifest)
            raise InputError(
                f"{self.path} holds a different experiment ({difference}): "
                "choose another --out, or pass --overwrite to replace it"
            )
        return replaceable

    def write_files(self, files: Mapping[str, bytes]) -> None:
        """Write all of `files` or none, and remove the other files of an earlier evaluation."""
        stale_names = self.check_writable(files) - files.keys()
        digests = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
        manifest = Manifest(version=2, experiment=self.experiment, sha256=digests)
        contents = {MANIFEST_NAME: manifest.model_dump_json(indent=2).encode() + b"\n", **files}
        with defer_signals():
            with ExitStack() as stack:
                for name, data in contents.items():
                    stack.enter_context(_create_directory((self.path / name).parent))
                    stack.enter_context(write_atomically(self.path / name)).write_bytes(data)
            for name in stale_names:
                (self.path / name).unlink()

    def _describe_difference(self, manifest: Manifest) -> str:
        if manifest.version == 1:
            return "written by beam-xapp 0.1"
        previous = manifest.experiment
        names = (name for name, digest in self.experiment.items() if previous.get(name) != digest)
        return f"it differs in: {', '.join(names)}"


def _check_permission(directory: Path) -> None:
    """Raise `InputError` unless `directory`, or its nearest existing parent, accepts a new file."""
    candidates = (directory, *directory.parents)
    nearest = next(path for path in candidates if path.exists(follow_symlinks=False))
    if not nearest.is_dir():
        raise InputError(f"cannot write into {directory}: {nearest} is not a directory")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"cannot write into {directory}: {error.strerror}") from None


@contextmanager
def _create_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and its parents, and remove the new ones if the block fails."""
    created = [path for path in (directory, *directory.parents) if not path.exists()]
    try:
        directory.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for path in created:
            with suppress(OSError):
                path.rmdir()
        raise


def _has_digest(path: Path, digest: str) -> bool:
    return path.is_file(follow_symlinks=False) and hash_file(path) == digest


def _read_manifest(path: Path) -> Manifest:
    if not path.exists(follow_symlinks=False):
        return Manifest(version=2, sha256={})
    return Manifest.validate_input(read_json_object(path), str(path))
