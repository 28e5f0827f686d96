"""Timing and Markdown table helpers shared by the benchmarks."""

import time

import numpy as np


def measure_seconds(job):
    start_time = time.perf_counter()
    job()
    return time.perf_counter() - start_time


def measure_median_seconds(jobs, repeats):
    """Return each job's median seconds. Runs are interleaved so that drift affects all equally."""
    durations = [[measure_seconds(job) for job in jobs.values()] for _ in range(repeats)]
    return dict(zip(jobs, np.median(durations, axis=0), strict=True))


def measure_warm_medians(jobs):
    """Return median seconds after a warm-up: 15 repeats, or 3 if the warm-up exceeds 1 s."""
    warmup_seconds = sum(measure_seconds(job) for job in jobs.values())
    return measure_median_seconds(jobs, repeats=3 if warmup_seconds > 1 else 15)


def compute_geometric_mean(ratios):
    return np.exp(np.log(ratios).mean(axis=0))


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def format_mean_std(scores):
    return f"{np.mean(scores):.3f} ± {np.std(scores, ddof=1):.3f}"
