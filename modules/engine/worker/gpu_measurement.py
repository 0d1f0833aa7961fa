"""The entry point of a process that measures a GPU's memory bandwidth and arithmetic."""

import time
from collections.abc import Callable

from ...workers.channel import claim_standard_streams

# Far more than a GPU's caches hold.
READ_BYTES = 2**29
PRODUCT_SIZE = 2048
# A wait for the GPU takes as long as a call, so several calls share one.
CALLS_AT_ONCE = 8
TRIAL_SECONDS = 0.5


def measure(device: str) -> tuple[float, float]:
    """Returns the bytes read a second, and the fp16 multiply-adds."""
    import torch

    values = torch.ones(READ_BYTES // 4, device=device)
    # A CPU has no fast fp16, and is measured here only by the tests.
    dtype = torch.float32 if device == "cpu" else torch.float16
    square = torch.zeros(PRODUCT_SIZE, PRODUCT_SIZE, dtype=dtype, device=device)
    wait = torch.get_device_module(device).synchronize
    reads = _best_rate(values.sum, wait)
    products = _best_rate(lambda: square @ square, wait)
    return reads * READ_BYTES, products * PRODUCT_SIZE**3


def _best_rate(action: Callable[[], object], wait: Callable[[], object]) -> float:
    """Returns the calls a second. The first ones are slow, while the GPU's clock rises."""
    action()
    wait()
    end = time.perf_counter() + TRIAL_SECONDS
    rates: list[float] = []
    while not rates or time.perf_counter() < end:
        started = time.perf_counter()
        for _ in range(CALLS_AT_ONCE):
            action()
        wait()
        rates.append(CALLS_AT_ONCE / (time.perf_counter() - started))
    return max(rates)


def main() -> None:
    channel = claim_standard_streams()
    device = channel.receive()
    if device:
        channel.send(measure(device))


if __name__ == "__main__":
    main()
