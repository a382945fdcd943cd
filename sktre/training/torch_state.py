"""Set the state of torch that training needs, for this thread alone, and put the caller's back afterwards."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_THREAD_COUNT_LOCK = threading.Lock()


@contextmanager
def gradients_in_float32(device: str) -> Iterator[None]:
    """Undo a caller's `inference_mode`, `no_grad` and `autocast`. A `device` that cannot be used is refused."""
    try:
        kind = torch.zeros(1, dtype=torch.float32, device=device).device.type
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise ValueError(f"device={device!r} cannot be used here ({error}). Pass device='cpu'.") from None
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast(kind, enabled=False):
        yield


@contextmanager
def one_thread() -> Iterator[None]:
    """Small layers gain nothing from threads, which make them crawl on a busy machine."""
    with _THREAD_COUNT_LOCK:
        n_threads = torch.get_num_threads()
        torch.set_num_threads(1)
        # That call also set the count that new threads begin with. From another thread, it sets only that.
        other = threading.Thread(target=torch.set_num_threads, args=(n_threads,))
        other.start()
        other.join()
    try:
        yield
    finally:
        torch.set_num_threads(n_threads)
