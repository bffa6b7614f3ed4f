#!/bin/sh
# Make NAME.pem and NAME.key for each name, signed by an authority in FOLDER that is made on first
# use. Give each machine ca.pem and its own pair.
# Whoever has ca.key, or any pair, can run code on the cluster.
set -eu
[ $# -ge 2 ] || { echo "Usage: $0 FOLDER NAME..." >&2; exit 2; }
umask 077
mkdir -p "$1"
cd "$1"
shift

make_pair() {
  name=$1
  shift
  said=$(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=$name" \
    -keyout "$name.key" -out "$name.pem" "$@" 2>&1) || { echo "$said" >&2; exit 1; }
}

[ -e ca.pem ] || make_pair ca -days 3650
for holder; do
  [ "$holder" != ca ] || { echo "The name ca is the authority's." >&2; exit 2; }
  make_pair "$holder" -days 825 -CA ca.pem -CAkey ca.key -addext basicConstraints=critical,CA:FALSE
done
