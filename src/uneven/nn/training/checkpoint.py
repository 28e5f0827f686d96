"""Checkpoint files for resuming an interrupted fit."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict, cast

from uneven.core.exceptions import InputError
from uneven.core.notices import emit_warning
from uneven.core.persistence import archive
from uneven.core.persistence.atomic import check_writable
from uneven.core.types import Array, PathLike


class TrainingState(TypedDict):
    """The contents of a checkpoint. The keys are part of the file format."""

    history: list[dict[str, float]]
    counters: tuple[int, int, float]  # step count, epochs without improvement, best loss
    weights: list[dict[str, Array]]  # latest, best, averaged
    optimisers: list[list[tuple[int, dict[str, Array]]]]  # (parameter index, moments)
    generator: Array  # CPU generator state


@dataclass(frozen=True)
class Checkpoint:
    path: PathLike
    fit_digest: str  # a digest of the data and the parameters

    def read_state(self) -> TrainingState | None:
        """Return the saved state, or None if `path` does not exist."""
        check_writable(self.path)
        if not Path(self.path).exists():
            return None
        state = archive.load(self.path)
        if not isinstance(state, dict) or state.get("fit") != self.fit_digest:
            raise InputError(
                f"`checkpoint=` {self.path} is not a checkpoint of this fit; expected one written "
                "with the same data, parameters and seed. Delete it, or pass another path."
            )
        emit_warning(f"Resuming from {self.path}, after epoch {len(state['history'])}.")
        return cast(TrainingState, state)

    def write_state(self, state: TrainingState) -> None:
        archive.write_archive(self.path, {**state, "fit": self.fit_digest})

    def delete_file(self) -> None:
        Path(self.path).unlink(missing_ok=True)
