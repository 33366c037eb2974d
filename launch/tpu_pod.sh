#!/usr/bin/env bash
# Copies this checkout to every worker of an existing TPU pod, installs it, and trains.
#   launch/tpu_pod.sh my-pod us-west4-a --config=configs/cifar10_nll_pod.py --workdir=gs://b/run
# With --dry-run first, it prints the gcloud commands instead.
set -euo pipefail
shopt -s nullglob

run() { "$@"; }
if [[ ${1-} == --dry-run ]]; then
  run() { printf '%q ' "$@" && echo; }
  shift
fi
if (($# < 3)) || [[ $1 == -* || $2 == -* ]]; then
  echo "usage: $0 [--dry-run] NAME ZONE --config=FILE [ARGS...]" >&2
  exit 2
fi
name=$1 zone=$2
shift 2
on_workers() { run gcloud compute tpus tpu-vm "$@" --zone="$zone" --worker=all; }

cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
tar -czf "$scratch/code.tgz" --exclude=__pycache__ \
  wsc_jax configs pyproject.toml requirements*.txt README* LICENSE*

on_workers scp "$scratch/code.tgz" "$name:wsc-jax.tgz"
# uv supplies Python 3.11, which TPU images lack.
on_workers ssh "$name" --command="mkdir -p wsc-jax && cd wsc-jax && tar -xzf ../wsc-jax.tgz \
&& python3 -m pip install -q --upgrade --target .uv uv \
&& .uv/bin/uv venv -q --allow-existing --python 3.11 .venv \
&& .uv/bin/uv pip install -q --python .venv -c requirements.txt -e '.[tpu]'"
on_workers ssh "$name" \
  --command="cd wsc-jax && exec .venv/bin/python -m wsc_jax.main --distributed$(printf ' %q' "$@")"
