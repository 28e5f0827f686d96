"""Parameters that select the DTW, soft-DTW or GAK recurrence."""

from typing import NamedTuple

from uneven.distances.framed import MAX_SERIES_FRAMES
from uneven.distances.warping.single_pair import STRIP_HEIGHT

MAX_FLOAT32_LENGTH = 4096  # The float32 error of longer sums can exceed 1e-4.


class RecurrenceParameters(NamedTuple):
    """The kernel arguments `radius`, `rate` and `is_gak`; see `cell.compute_cell`."""

    radius: int = MAX_SERIES_FRAMES
    inverse_temperature: float | None = None
    is_gak: bool = False

    def is_float32_safe(self, length: int) -> bool:
        return length <= MAX_FLOAT32_LENGTH and 1e-25 < (self.inverse_temperature or 1) < 1e25

    def count_table_cells(self, n: int, m: int) -> float:
        """Return the number of cells stored to align series of lengths `n` and `m`."""
        return float(n + STRIP_HEIGHT) * min(m, abs(n - m) + 2 * self.radius + STRIP_HEIGHT)
