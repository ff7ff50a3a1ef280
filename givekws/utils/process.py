"""Settings of the whole process, which commands make and the library leaves to its caller."""

import ctypes
import gc
import os
import resource
import sys

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
SPINS = 1200  # before a thread sleeps: about as long as waking it takes. With none, a virtual machine lost a third
OPEN_FILES = 10_000  # feature tables hold their arks open
# A CPU compiles a kernel for each shape, and keeps 1,024 of products and of convolutions. That is too few for an
# epoch's batches. A search meets ever new shapes, whose kernels would fill a gigabyte to no use.
KERNELS, SEARCH_KERNELS = (4096, 1024), (256, 32)


def tune_process(searching: bool = False) -> None:
    """Spare the work that large lists and batches otherwise cause behind the scenes. Call it before importing torch."""
    # By default a waiting thread spins for milliseconds, and on a shared machine takes the core of one that has work.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ["OMP_WAIT_POLICY"] = "passive"
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPINS))
    products, convolutions = SEARCH_KERNELS if searching else KERNELS
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", str(products))
    os.environ.setdefault("LRU_CACHE_CAPACITY", str(convolutions))
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(OPEN_FILES, hard)), hard))
    gc.set_threshold(100_000)  # the collector would search millions of clips for cycles, again and again
    # By default each batch's memory goes back to the system, and is faulted in anew for the next.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_TRIM_THRESHOLD, 2**29)
        mallopt(M_MMAP_THRESHOLD, 2**25)
        mallopt(M_ARENA_MAX, 1)
