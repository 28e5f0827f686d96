"""The frequencies at which a channel repeats, from a periodogram of its uneven observations."""

from typing import NamedTuple

import numpy as np
from scipy import fft, optimize, signal, special

from uneven.core.types import Array

MAX_CYCLE_COUNT, MIN_REPETITIONS, MIN_SERIES_VALUES = 84, 2, 24
MAX_GRID_LENGTH, MAX_VALUE_COUNT, MAX_SERIES_COUNT = 2**16, 2**18, 200
OVERSAMPLING, MAX_PASS_COUNT = 8, 3
PEAK_HALF_WIDTH = 2.5  # in cycles per duration
FALSE_ALARM_RATE, HARMONIC_FALSE_ALARM_RATE = 0.003, 0.01
MIN_POWER_RATIO = 2.0  # of a peak to the background, however many series confirm it
MIN_VARIANCE = 1e-20  # Less is rounding error.
DAYS_PER_WEEK, MAX_HARMONIC_ORDER = 7, 200


type Samples = list[tuple[Array, Array]]  # the times and values of each series


class Spectrum(NamedTuple):
    """A periodogram, in units of a cycle's variance, and the part that no cycle explains."""

    frequencies: Array
    power: Array
    background: Array
    series_count: float  # the effective number of periodograms in the average
    duration: float

    def find_peaks(self) -> tuple[Array, Array]:
        """Return the frequencies of the significant peaks, strongest first, and their errors."""
        frequencies, power, background, series_count, duration = self
        spacing, ratios = frequencies[1] - frequencies[0], power / background
        distance = max(1, PEAK_HALF_WIDTH / duration / spacing)
        # Padding lets a peak lie at the Nyquist frequency.
        peaks = signal.find_peaks(np.append(power, 0), distance=distance)[0]
        probability = FALSE_ALARM_RATE / (2 * np.ptp(frequencies) * duration)
        peaks = peaks[ratios[peaks] > _compute_threshold(series_count, probability)]
        peaks = peaks[np.argsort((background - power)[peaks])]
        errors = np.minimum(0.5, 2.5 / np.sqrt(ratios[peaks]) + 0.02) / duration
        return np.array([_refine_peak(frequencies, power, peak) for peak in peaks]), errors

    def find_harmonics(self, fundamental: float) -> Array:
        """Return the multiples of `fundamental` whose power is significant on its own."""
        harmonics = fundamental * np.arange(1, 1 + MAX_HARMONIC_ORDER)
        frequencies = self.frequencies * (1 + 1e-9)
        ratios = np.interp(harmonics, frequencies, self.power / self.background, 0, 0)
        threshold = _compute_threshold(self.series_count, HARMONIC_FALSE_ALARM_RATE)
        return np.compress(ratios > threshold, harmonics)


def find_cycles(samples: Samples, week: float | None) -> tuple[Array, Array]:
    """Return the frequencies and variances of the cycles in `samples`, strongest first.

    `week` is its length in the unit of the times, if known. Uneven sampling spreads a cycle's power
    over all frequencies, so each pass removes those found before it looks for weaker ones.
    """
    cycles, variances, fundamental = np.zeros(0), np.zeros(0), None
    samples = _limit_samples(samples)
    for _ in range(MAX_PASS_COUNT):
        if (spectrum := _estimate_spectrum(samples)) is None:
            break
        peaks, errors = spectrum.find_peaks()
        if fundamental is None:
            if not len(peaks):
                break
            fundamental = _choose_fundamental(peaks[0], errors[0], spectrum.duration, week)
        nearest = fundamental * np.rint(peaks / fundamental)
        peaks = np.where(np.abs(peaks - nearest) < errors, nearest, peaks)
        known_count = len(cycles)
        for frequency in (*peaks, *spectrum.find_harmonics(fundamental)):
            variance = np.interp(
                frequency, spectrum.frequencies, spectrum.power - spectrum.background
            )
            separation = np.abs(cycles - frequency).min(initial=np.inf) * spectrum.duration
            if variance > 0 and separation > 0.9 * MIN_REPETITIONS:
                cycles, variances = np.append(cycles, frequency), np.append(variances, variance)
        if len(cycles) == known_count or len(cycles) >= MAX_CYCLE_COUNT:
            break
        samples = [(own[0], _remove_cycles(*own, cycles[known_count:])) for own in samples]
    strongest = np.argsort(-variances)[:MAX_CYCLE_COUNT]
    return cycles[strongest], variances[strongest]


def _limit_samples(samples: Samples) -> Samples:
    """Keep at most `MAX_VALUE_COUNT` values, and count the times back from each series' last."""
    samples = [pair for pair in samples if len(pair[0]) >= MIN_SERIES_VALUES][:MAX_SERIES_COUNT]
    lengths = np.cumsum([0, *(len(times) for times, _ in samples)])
    return [
        (times[-1] - times[-MAX_VALUE_COUNT:], values[-MAX_VALUE_COUNT:])
        for times, values in samples[: lengths.searchsorted(MAX_VALUE_COUNT)]
    ]


def _choose_fundamental(peak: float, error: float, duration: float, week: float | None) -> float:
    """Return the frequency of a week, where a `peak` that is no harmonic counts as a day."""
    if week and abs(peak - round(peak * week) / week) < error:
        peak = DAYS_PER_WEEK / week
    return peak / DAYS_PER_WEEK if duration * peak > DAYS_PER_WEEK * MIN_REPETITIONS else peak


def _remove_cycles(times: Array, values: Array, frequencies: Array) -> Array:
    residuals: Array = values - np.polynomial.Polynomial.fit(times, values, 1)(times)
    for frequency in frequencies:
        waves = np.array([np.cos(phases := 2 * np.pi * frequency * times), np.sin(phases)])
        residuals -= np.linalg.solve(waves @ waves.T + np.eye(2) / 100, waves @ residuals) @ waves
    return residuals


def _compute_threshold(series_count: float, probability: float) -> float:
    """Return the ratio to the background that noise exceeds with this probability."""
    ratio = special.gammainccinv(series_count, probability) / series_count
    return max(MIN_POWER_RATIO, float(ratio))


def _estimate_spectrum(samples: Samples) -> Spectrum | None:
    """Return None if the series are too short or constant."""
    if not samples:
        return None
    frequencies, power, series_count, duration = _compute_periodogram(samples)
    is_usable = frequencies >= MIN_REPETITIONS / duration
    frequencies, power = frequencies[is_usable], power[is_usable]
    if len(power) < 4 * OVERSAMPLING or power.max() < MIN_VARIANCE:
        return None
    max_ratio = _compute_threshold(series_count, HARMONIC_FALSE_ALARM_RATE)
    background = _fit_background(frequencies, power, max_ratio)
    return Spectrum(frequencies, power, background, series_count, duration)


def _compute_periodogram(samples: Samples) -> tuple[Array, Array, float, float]:
    """Return the frequencies, the mean power, the effective series count and the duration."""
    step = np.quantile(
        -np.concatenate([np.diff(times) for times, _ in samples]), 0.3, method="lower"
    )
    duration = float(np.median([times[0] for times, _ in samples]))
    step = max(step, duration / MAX_GRID_LENGTH)
    length = int(duration / step + 0.5) + 1
    size = 2 * fft.next_fast_len(OVERSAMPLING * length // 2)
    total, counts, weights = np.zeros(size // 2 + 1), [], []
    for times, values in samples[: 2 * MAX_GRID_LENGTH // length]:
        bins = np.rint(times / step).astype(int)
        bins, values = bins[bins < length], values[bins < length]
        if len(np.unique(bins)) < MIN_SERIES_VALUES / 2:
            continue
        taper = np.sin(np.pi * (bins + 0.5) / (bins.max() + 1)) ** 2
        residuals = values - np.polynomial.Polynomial.fit(bins, values, 1, w=np.sqrt(taper))(bins)
        amplitudes = fft.rfft(np.bincount(bins, taper * residuals, size)) / taper.sum()
        total += 2 * len(bins) * np.abs(amplitudes) ** 2
        counts.append(len(bins))
        weights.append(np.mean(residuals**2))
    series_count = sum(weights) ** 2 / (np.square(weights).sum() + MIN_VARIANCE**2)
    return fft.rfftfreq(size, step), total / max(1, sum(counts)), max(1.0, series_count), duration


def _fit_background(frequencies: Array, power: Array, max_ratio: float) -> Array:
    """Fit a decreasing spectrum, of noise and of processes without cycles, ignoring the peaks."""
    corners = np.geomspace(frequencies[0] / 2, frequencies[-1], 8)
    shapes = 1 / (1 + (frequencies[:, None] / corners) ** 2)
    basis = np.column_stack([np.ones(len(power)), shapes, shapes**2])
    rows = slice(None, None, OVERSAMPLING // 2)
    power = power + 1e-9 * power.max()
    background = np.full(len(power), np.median(power))
    # Reweighted least squares maximizes Whittle's likelihood.
    for _ in range(12):
        ratios = np.minimum(power / background, max_ratio)[rows]
        background = basis @ optimize.nnls(basis[rows] / background[rows, None], ratios)[0]
    return background


def _refine_peak(frequencies: Array, power: Array, index: int) -> float:
    """Return the frequency at the vertex of a parabola through the peak's three points."""
    if index == len(power) - 1:
        return float(frequencies[index])
    before, peak, after = power[index - 1 : index + 2]
    shift = (before - after) / (2 * (before - 2 * peak + after) - np.finfo(float).tiny)
    return float(frequencies[index] + shift * (frequencies[1] - frequencies[0]))
