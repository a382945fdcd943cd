"""Importing this module lets joblib's work on Dask outlive a worker.

joblib scatters each argument above 1 kB, such as a search's θ and its folds, to one worker. Dask cannot make
scattered data again, so all tasks that need it are cancelled when that worker dies. Here such an argument becomes
a task's result. It is still sent only once, and the scheduler can give it to another worker.
"""

from functools import partial
from typing import Any

import joblib
lazy import dask
lazy from joblib._dask import DaskDistributedBackend  # imports Dask, which is slow and optional


class _KeepingClient:
    """A Dask client whose scheduler keeps a copy of what is scattered."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    async def scatter(self, data: Any, **options: Any) -> Any:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": 2**62}):  # it advises to scatter
            return self._client.submit(partial(_identity, data), pure=False)


def _identity(data: Any) -> Any:
    return data


def _backend(**options: Any) -> Any:
    backend = DaskDistributedBackend(**options)
    backend.client = _KeepingClient(backend.client)
    return backend


joblib.register_parallel_backend("dask", _backend)
