"""Available-memory checks."""

from pathlib import Path

import psutil

from uneven.core.exceptions import InputError

CGROUP_MEMORY_LIMIT_PATH = Path("/sys/fs/cgroup/memory.max")


def get_available_memory() -> int:
    """Return the bytes available, given physical memory, resource limits and the cgroup limit."""
    process, available_bytes = psutil.Process(), [psutil.virtual_memory().available]
    if psutil.LINUX:
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            available_bytes.append(limit - process.memory_info().vms)
        if (limit := process.rlimit(psutil.RLIMIT_DATA)[0]) != psutil.RLIM_INFINITY:
            available_bytes.append(limit - process.memory_info().data)
        if (
            CGROUP_MEMORY_LIMIT_PATH.exists()
            and (limit := CGROUP_MEMORY_LIMIT_PATH.read_text().strip()) != "max"
        ):
            available_bytes.append(int(limit) - process.memory_info().rss)
    return int(min(available_bytes))


def check_available_memory(required_bytes: float, description: str, remedy: str) -> None:
    if required_bytes > 1e8 and required_bytes > (available_bytes := get_available_memory()):
        raise InputError(
            f"{description} requires {required_bytes / 1e9:,.1f} GB of memory; "
            f"{available_bytes / 1e9:,.1f} GB is available. {remedy}"
        )
