#!/bin/sh
# Run a command with mutual TLS.
# STACKING_CERTIFICATE names NAME.pem, beside which are NAME.key and ca.pem.
set -eu
certificate=${STACKING_CERTIFICATE:?"name a NAME.pem that certificates.sh made"}
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__DEFAULT_SCHEME=tls
DASK_DISTRIBUTED__COMM__TLS__CA_FILE="$(dirname "$certificate")/ca.pem"
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE
for role in SCHEDULER WORKER CLIENT; do
  export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$certificate"
  export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=${certificate%.pem}.key"
done
exec "$@"
