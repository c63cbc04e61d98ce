"""Configures the CPU threads and chooses the device."""

import os
import re
import sys
from typing import List, Tuple

import torch

from job import JobError

# Batches are small, and more threads than this only wait for each other.
MAX_THREADS = 16


def configure_threads(core_count: int) -> None:
    """Limits the process to core_count cores, and flushes denormals, on which a CPU is many times slower.

    It must precede every tensor operation: the flush applies to one thread, and to those that it starts later.
    Sums round differently on another number of threads. So that number stays the machine's, and fewer cores run them.
    """
    torch.set_flush_denormal(True)
    torch.set_num_threads(min(torch.get_num_threads(), MAX_THREADS))
    if sys.platform == "linux":
        allowed = sorted(os.sched_getaffinity(0))
        first = os.getpid() % len(allowed)  # so that concurrent runs tend to use different cores
        for thread_id in os.listdir("/proc/self/task"):  # a BLAS library starts its threads when it is loaded
            os.sched_setaffinity(int(thread_id), (allowed[first:] + allowed[:first])[:core_count])


def has_kernels(capability: Tuple[int, int], architectures: List[str]) -> bool:
    """Reports whether a build for these architectures runs on a GPU of this compute capability.

    Machine code (sm_XY) runs on later minor versions, and PTX (compute_XY) on all later versions.
    """
    matches = [re.fullmatch(r"(sm|compute)_(\d+)(\d)[a-z]?", name) for name in architectures]
    builds = [(match[1], (int(match[2]), int(match[3]))) for match in matches if match]
    if not builds:
        return True  # not an NVIDIA build
    return any(version <= capability and (kind == "compute" or version[0] == capability[0]) for kind, version in builds)


def choose_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # which cuBLAS needs to repeat its results
    major, minor = torch.cuda.get_device_capability(0)
    architectures = torch.cuda.get_arch_list()
    if not has_kernels((major, minor), architectures):
        raise JobError(
            f"PyTorch {torch.__version__} has no kernels for the GPU {torch.cuda.get_device_name(0)}, which is sm_{major}{minor}; "
            f"it was built for {', '.join(architectures)}. Install a build for sm_{major}{minor} (for a V100 or P100, one for "
            "CUDA 12.6 or earlier) and name it with --python, or set CUDA_VISIBLE_DEVICES to another GPU, or to nothing for the CPU")
    torch.use_deterministic_algorithms(True, warn_only=True)
    # TF32 would round the inputs of layers.InputConv to 11 bits. The other convolutions run under autocast.
    torch.backends.cudnn.allow_tf32 = False
    return torch.device("cuda")
