#!/usr/bin/env bash
# Runs N processes of wsc_jax.main on this machine, joined over 127.0.0.1 as if they were hosts.
#   launch/local.sh 2 --config=configs/digits_nll.py
set -u

if [[ ! ${1-} =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 N --config=FILE [ARGS...], where N is the number of processes" >&2
  exit 2
fi
count=$1
shift
export JAX_PLATFORMS=${JAX_PLATFORMS:-cpu}  # Processes cannot share an accelerator.
port=$(python -c 'import socket
print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])') || exit 2

signal_all() { for pid in $(jobs -pr); do kill "-$1" "$pid" 2>/dev/null; done; }
# Background jobs ignore SIGINT, so it is passed on as SIGTERM.
trap 'signal_all TERM' TERM INT HUP

pids=()
for ((id = 0; id < count; id++)); do
  python -m wsc_jax.main --coordinator="127.0.0.1:$port" --num_processes="$count" \
    --process_id="$id" "$@" &
  pids+=($!)
done

# The status is that of the first process to fail. The rest get a while to follow it.
status=0
while ((${#pids[@]})); do
  sleep 0.1
  for id in "${!pids[@]}"; do
    kill -0 "${pids[id]}" 2>/dev/null && continue
    wait "${pids[id]}"
    code=$?
    unset "pids[id]"
    if ((code && !status)); then
      status=$code deadline=$((SECONDS + ${GRACE_SECONDS:-30}))
    fi
  done
  if ((status && SECONDS >= deadline)); then signal_all KILL; fi
done
exit "$status"
