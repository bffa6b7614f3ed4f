#!/bin/sh
# local.sh FOLDER [WORKER FLAGS]: a cluster on loopback that serves many jobs, until interrupted.
# Its keys and its scheduler file go in FOLDER, so only those who can read that can submit work.
set -eu
here=$(dirname "$0")
folder=${1:?"name a folder for the keys"}
shift
"$here/certificates.sh" "$folder" local
export STACKING_CERTIFICATE="$folder/local.pem"
rm -f "$folder/scheduler.json"

"$here/scheduler.sh" 127.0.0.1 --port 0 --scheduler-file "$folder/scheduler.json" &
scheduler=$!
"$here/worker.sh" --scheduler-file "$folder/scheduler.json" --protocol tls --host 127.0.0.1 "$@" &
workers=$!
# Workers first: one that has lost its scheduler spends half a minute trying to say goodbye.
trap 'kill "$workers"; wait "$workers" || :; kill "$scheduler" || :; wait' INT TERM
echo "STACKING_CERTIFICATE=$STACKING_CERTIFICATE $here/with-tls.sh" \
    "dask-submit --scheduler-file $folder/scheduler.json ..."
wait
