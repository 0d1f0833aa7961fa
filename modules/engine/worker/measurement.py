"""The entry point of a process that measures the CPU's memory bandwidth and arithmetic."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ...workers.channel import claim_standard_streams

# The BLAS libraries that NumPy is built with read these when they load.
THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
ROW_VALUES = 4096
PRODUCT_SIZE = 768
TRIAL_SECONDS = 0.4
# A CPU's speed drifts from second to second, so the two trials alternate.
ROUNDS = 4


def measure(threads: int, matrix_bytes: int) -> dict[str, float | bool]:
    """Returns the CPU's fields of a MachineProfile.

    Decoding is a product of a large matrix and a vector, and prefill a product of two matrices.
    """
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    # The engines use the widest instructions that the CPU has, whatever this says.
    os.environ.pop("OPENBLAS_CORETYPE", None)
    import numpy as np
    from llvmlite.binding import get_host_cpu_features

    together = threading.Barrier(threads)

    def measure_one_core(_: int) -> tuple[float, float, float]:
        matrix = np.ones((matrix_bytes // threads // 4 // ROW_VALUES, ROW_VALUES), np.float32)
        vector = np.ones(ROW_VALUES, np.float32)
        left, right, product = np.ones((3, PRODUCT_SIZE, PRODUCT_SIZE), np.float32)
        rounds = []
        for _round in range(ROUNDS):
            together.wait()
            reads, share = _rate(lambda: np.dot(matrix, vector))
            together.wait()
            products, _share = _rate(lambda: np.dot(left, right, out=product))
            rounds.append((reads, products, share))
        reads, products, share = np.median(rounds, 0)
        return reads * matrix.nbytes, products * PRODUCT_SIZE**3, share / threads

    with ThreadPoolExecutor(threads) as pool:
        bandwidth, multiply_adds, share = np.sum(
            list(pool.map(measure_one_core, range(threads))), 0
        )
    features = get_host_cpu_features()
    return {
        "bandwidth": float(bandwidth),
        "multiply_adds": float(multiply_adds),
        "idle_share": float(share),
        "has_avx512": bool(features.get("avx512f")),
        "has_vnni": bool(features.get("avx512vnni")),
    }


def _rate(action: Callable[[], object]) -> tuple[float, float]:
    """Returns the calls a second, and the share of the time in which this thread had a core.

    The rate is in the thread's own CPU time, so that other programs hardly change it.
    """
    calls = 0
    start = time.perf_counter()
    cpu_start = time.thread_time()
    # On Windows, a thread's clock advances only every 16 ms.
    while time.perf_counter() - start < TRIAL_SECONDS or time.thread_time() == cpu_start:
        action()
        calls += 1
    cpu_seconds = time.thread_time() - cpu_start
    return calls / cpu_seconds, cpu_seconds / (time.perf_counter() - start)


def main() -> None:
    channel = claim_standard_streams()
    request = channel.receive()
    if request:
        channel.send(measure(*request))


if __name__ == "__main__":
    main()
