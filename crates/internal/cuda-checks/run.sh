#!/usr/bin/env bash
# Checks and times the library on this machine's GPU. It needs neither Rust nor a network.
# Each step has a time limit, and the limits add up to less than ten minutes.
# Usage: run.sh [FOLDER FOR LOGS]. TORCH_PYTHON names the Python with PyTorch, if it is not python3.
# It writes run.log and the times. Status 1 says that a step failed, and 2 that one was skipped.
set -u
logs=$(realpath -m "${1:-$(dirname "$0")/logs}")
mkdir -p "$logs" && cd "$(dirname "$0")" || exit 1
[ -d bin ] || tar -xzf bin.tar.gz || exit 1
log=$logs/run.log
: >"$log"
failed=() skipped=()

say() { echo "$*" | tee -a "$log"; }

# step NAME SECONDS COMMAND...
step() {
    local name=$1 limit=$2 start=$SECONDS
    shift 2
    say "== $name"
    timeout --kill-after 2 "$limit" "$@" 2>&1 | tee -a "$log"
    local status=${PIPESTATUS[0]}
    say "== $name: status $status after $((SECONDS - start)) s"
    [ "$status" = 0 ] || failed+=("$name")
}

# skip REASON NAME...
skip() {
    say "== ${*:2}: skipped, as $1"
    skipped+=("${@:2}")
}

# The tests would pass by skipping without a device, and this does not.
step example 20 bin/own-kernel
if [ ${#failed[@]} != 0 ]; then
    say "FAILED: the device cannot be used"
    exit 1
fi

step device-tests 60 bin/thc-cuda-tests --quiet
step tensor-tests 60 bin/cuda-checks-tests --quiet --skip bundle::
step interop-tests 15 bin/interop-tests --quiet
step recorded-cases 60 bin/conformance-tests --quiet on_cuda

if command -v compute-sanitizer >/dev/null; then
    sanitize=(compute-sanitizer --error-exitcode 1 --report-api-errors no)
    racecheck=("${sanitize[@]}" --tool racecheck)
    step memcheck 50 "${sanitize[@]}" bin/thc-cuda-tests --quiet kernels:: transfers::
    step memcheck-arithmetic 50 "${sanitize[@]}" bin/cuda-checks-tests --quiet arithmetic:: archive
    step racecheck 30 "${racecheck[@]}" bin/thc-cuda-tests --quiet every_kind
    step racecheck-arithmetic 30 "${racecheck[@]}" bin/cuda-checks-tests --quiet reduced attention
else
    skip "compute-sanitizer is not on the path" memcheck racecheck
fi

step copies 55 bin/cuda-bench copies "$logs/copies.jsonl"
step operators 35 bin/cuda-bench operators "$logs/operators.jsonl"
python=${TORCH_PYTHON:-python3}
if timeout 25 "$python" -c 'import torch; assert torch.cuda.is_available()' 2>/dev/null; then
    step pytorch 85 "$python" torch_peer.py bin/cuda-bench "$logs"/{copies,operators}.jsonl
else
    skip "$python has no PyTorch with CUDA" pytorch
fi

# A test that this machine cannot run says so. Those that only the stand-in can run are no gap.
while read -r name; do skipped+=("$name"); done < <(
    grep -v 'only the stand-in' "$log" | sed -n 's/^\.*\(.*\) is skipped: .*/\1/p' | sort -u
)
device=$(sed -n 's/^device: //p' "$log" | head -1)
if [ ${#failed[@]} != 0 ]; then
    say "FAILED on $device: ${failed[*]}"
    exit 1
elif [ ${#skipped[@]} != 0 ]; then
    say "INCOMPLETE on $device: nothing failed, and these were skipped: ${skipped[*]}"
    exit 2
fi
say "PASSED on $device"
