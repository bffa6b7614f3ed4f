#!/bin/sh
# worker.sh tls://SCHEDULER:8786 [FLAGS]: a worker process for each core, with mutual TLS.
# One thread each, since small fits hold the GIL. A Dask worker exits once it is cut off or dropped,
# so each is started again until this script is interrupted.
set -eu
here=$(dirname "$0")
count=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc 2>/dev/null || sysctl -n hw.ncpu)
name=
may_give_up=

# Take out the flags that are about all the workers.
previous=
for word; do
  shift
  case $previous,$word in
    --nworkers,* | *,--nworkers=*) count=${word#--nworkers=} ;;
    --name,* | *,--name=*) name=${word#--name=} ;;
    *,--nworkers | *,--name) ;;
    *) set -- "$@" "$word" ;;
  esac
  case $word in --death-timeout*) may_give_up=yes ;; esac
  previous=$word
done
case $count in
  '' | 0 | *[!0-9]*) echo "--nworkers must be a number above 0, not '$count'." >&2; exit 2 ;;
esac

keep_running() {
  trap 'kill "$!" 2>/dev/null || :; wait; exit 0' TERM
  while :; do
    "$here/with-tls.sh" dask worker --nworkers 1 --nthreads 1 \
      --no-dashboard --dashboard-address 127.0.0.1:0 "$@" &
    status=0
    wait "$!" || status=$?
    # A wrong flag or a missing program does not mend itself.
    case $status,$may_give_up in 2,* | 126,* | 127,* | 1,yes) exit "$status" ;; esac
    echo "A worker ended with status $status. Starting it again." >&2
    sleep 1 &
    wait "$!"
  done
}

"$here/with-tls.sh" true # fails here, once, without a certificate
keepers=
trap 'kill $keepers 2>/dev/null || :; wait; exit 0' INT TERM HUP
for number in $(seq 0 $((count - 1))); do
  suffix=
  [ "$count" = 1 ] || suffix=-$number
  keep_running ${name:+"--name=$name$suffix"} "$@" &
  keepers="$keepers $!"
done
status=0
for keeper in $keepers; do
  wait "$keeper" || status=$?
done
exit "$status"
