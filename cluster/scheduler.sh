#!/bin/sh
# scheduler.sh HOST [FLAGS]: a scheduler on port 8786 of that address, with mutual TLS.
# TLS does not cover Dask's HTTP server, so that stays on loopback.
set -eu
host=${1:?"name the address to listen on"}
shift
exec "$(dirname "$0")/with-tls.sh" dask scheduler --protocol tls --host "$host" --port 8786 \
  --no-dashboard --dashboard-address 127.0.0.1:0 "$@"
