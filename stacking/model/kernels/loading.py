"""Load a cached kernel without setting up Numba's compiler.

Numba prepares to compile before it looks in its cache. That imports SciPy's linear algebra and
every installed extension of Numba, which takes a third of a short job. Machine code that is
already there needs only the runtime. A kernel that is not in the cache is compiled as ever.

A kernel that calls one of NumPy's reductions, such as `sum` or `max`, still imports that algebra.
So the kernels that score write such loops out.
"""

from contextlib import suppress

from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys


class _LoadingContext:
    """Numba's context, with a `refresh` that does just what loading needs."""

    def __init__(self, context: BaseContext) -> None:
        self.context = context

    def refresh(self) -> None:
        rtsys.initialize(self.context)

    def __getattr__(self, name: str) -> object:
        return getattr(self.context, name)


class _QuickCache(FunctionCache):
    def load_overload(self, signature: object, context: BaseContext) -> object:
        with suppress(Exception):  # another release of Numba may need more
            if kernel := super().load_overload(signature, _LoadingContext(context)):
                return kernel._replace(target_context=context)
        return super().load_overload(signature, context)


def cache_quickly(kernel: Dispatcher) -> None:
    """As `cache=True` does. Raises RuntimeError if no folder can be written."""
    kernel._cache = _QuickCache(kernel.py_func)  # type: ignore[attr-defined]
