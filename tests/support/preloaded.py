"""What the server in `processes` does once, so that the processes forked from it need not."""

import gc

from numba.core.entrypoints import init_all
from numba.core.registry import cpu_target

init_all()
cpu_target.target_context.refresh()
gc.freeze()
