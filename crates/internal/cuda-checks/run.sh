#!/usr/bin/env bash
# Checks and times the library on this machine's GPU. It needs neither Rust nor a network.
# Each step has a time limit, and the limits add up to less than eight minutes.
# Usage: run.sh [FOLDER FOR LOGS]. TORCH_PYTHON names the Python with PyTorch, if it is not python3.
set -u
logs=$(realpath -m "${1:-$(dirname "$0")/logs}")
mkdir -p "$logs" && cd "$(dirname "$0")" || exit 1
failed=()

# step NAME SECONDS COMMAND...
step() {
    local name=$1 limit=$2 start=$SECONDS
    shift 2
    echo "== $name"
    timeout --kill-after 2 "$limit" "$@" 2>&1 | tee "$logs/$name.log"
    local status=${PIPESTATUS[0]}
    echo "== $name: status $status after $((SECONDS - start)) s"
    [ "$status" = 0 ] || failed+=("$name")
}

# The tests would pass by skipping without a device, and this does not.
step example 20 bin/own-kernel
if [ ${#failed[@]} != 0 ]; then
    echo "FAILED: the device cannot be used"
    exit 1
fi

step device-tests 60 bin/thc-cuda-tests --quiet
step tensor-tests 30 bin/cuda-checks-tests --quiet
step recorded-cases 70 bin/conformance-tests --quiet on_cuda

if command -v compute-sanitizer >/dev/null; then
    sanitize=(compute-sanitizer --error-exitcode 1 --report-api-errors no)
    step memcheck 70 "${sanitize[@]}" bin/thc-cuda-tests --quiet kernels:: transfers::
    step racecheck 50 "${sanitize[@]}" --tool racecheck bin/thc-cuda-tests --quiet every_kind
else
    echo "== compute-sanitizer is not on the path: skipped"
fi

step copies 90 bin/cuda-bench "$logs/copies.jsonl"
python=${TORCH_PYTHON:-python3}
if timeout 25 "$python" -c 'import torch; assert torch.cuda.is_available()' 2>/dev/null; then
    step pytorch 40 "$python" torch_peer.py "$logs/copies.jsonl"
else
    echo "== $python has no PyTorch with CUDA: skipped"
fi

if [ ${#failed[@]} != 0 ]; then
    echo "FAILED: ${failed[*]}"
    exit 1
fi
echo "PASSED on $(sed -n 's/^device: //p' "$logs/copies.log")"
