"""The speed of the GPU's memory, measured through the driver."""

import ctypes
import os
import time
from collections.abc import Callable


def microseconds_each(call: Callable[[], object], wait: Callable[[], object], count: int) -> float:
    """Queues the calls and waits once, as `braze bench` does for queued_us."""
    call()
    wait()
    start = time.perf_counter()
    for _ in range(count):
        call()
    wait()
    return (time.perf_counter() - start) / count * 1e6


class Driver:
    """The libcuda that braze opens."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL(os.environ.get("BRAZE_CUDA_DRIVER") or "libcuda.so.1")
        self.simulated = hasattr(self.library, "gpusimSet")

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, name)(*arguments):
            raise OSError(f"{name} failed with error {status}")

    def copy_bandwidth(self, count: int) -> float:
        """Bytes read and written in a microsecond by copies of `count` bytes."""
        device, context, size = (ctypes.c_int(), ctypes.c_void_p(), ctypes.c_size_t(count))
        source, target = ctypes.c_uint64(), ctypes.c_uint64()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", ctypes.byref(device), 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self.call("cuCtxSetCurrent", context)
        for address in source, target:
            self.call("cuMemAlloc_v2", ctypes.byref(address), size)
        self.call("cuMemsetD8_v2", source, 1, size)
        each = microseconds_each(
            lambda: self.call("cuMemcpyDtoDAsync_v2", target, source, size, None),
            lambda: self.call("cuCtxSynchronize"),
            100,
        )
        for address in source, target:
            self.call("cuMemFree_v2", address)
        self.call("cuCtxSetCurrent", None)
        self.call("cuDevicePrimaryCtxRelease_v2", device)
        return 2 * count / each
