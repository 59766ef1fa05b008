"""Keep freed memory for the next batch."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MEGABYTE = 2**20


def keep_freed_memory() -> None:
    """By default glibc hands each large tensor back to the kernel, which then has to zero it again for the next one.

    This changes the whole process, so only the command line calls it.
    """
    if platform.system() == "Linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_MMAP_THRESHOLD, 256 * MEGABYTE)
        mallopt(M_TRIM_THRESHOLD, 512 * MEGABYTE)
