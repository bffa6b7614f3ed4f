#!/bin/sh
# worker.sh tls://SCHEDULER:8786 [FLAGS]: a worker process for each core, with mutual TLS.
# One thread each, since small fits hold the GIL.
set -eu
exec "$(dirname "$0")/with-tls.sh" dask worker --nworkers "$(nproc 2>/dev/null || sysctl -n hw.ncpu)" --nthreads 1 \
  --no-dashboard --dashboard-address 127.0.0.1:0 "$@"
