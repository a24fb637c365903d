#!/usr/bin/env bash
# Test a released image on this machine's GPUs, with CUDA graphs on: gpu_gate.sh NAME@DIGEST RESULTS_FOLDER
set -euo pipefail

ref=$1 results=$2
model=${GPU_MODEL:?Set GPU_MODEL to the model that the reference artifacts were made with}
reference=${GPU_REFERENCE:?Set GPU_REFERENCE to a file of artifacts that Gonka published}
read -ra server_args <<<"${GPU_SERVER_ARGS:-}"
parallel=$(($(nvidia-smi --list-gpus | wc -l) >= 2 ? 2 : 1))

containers=()
stop_servers() {
  for container in "${containers[@]}"; do
    docker logs --tail 100 "$container" || true
    docker rm --force "$container"
  done
}
trap stop_servers EXIT

label() { docker image inspect --format "{{index .Config.Labels \"$1\"}}" "$ref"; }

# The host's network, so that callbacks reach the tests. Two servers share the GPUs, so each takes under half.
serve() {
  local image=$1 port=$2 container=veneer-gate-$2
  shift 2
  # A cancelled job leaves its server running, and the tests must not pass on that one.
  docker rm --force "$container" 2>/dev/null || true
  if curl --silent --output /dev/null "http://127.0.0.1:$port/"; then
    echo "error: port $port is taken; set GPU_PORT to a free pair of ports" >&2
    exit 1
  fi
  containers+=("$container")
  docker run --detach --name "$container" --gpus all --ipc host --network host \
    --env HF_TOKEN --env VLLM_NO_USAGE_STATS=1 \
    --volume "${HF_HOME:-$HOME/.cache/huggingface}:/root/.cache/huggingface" "$@" "$image" "$model" \
    --host 127.0.0.1 --port "$port" --tensor-parallel-size "$parallel" --gpu-memory-utilization 0.4 \
    --logprobs-mode processed_logprobs "${server_args[@]}"
  until curl --silent --fail "http://127.0.0.1:$port/health"; do
    if [ "$(docker inspect --format '{{.State.Running}}' "$container")" != true ]; then
      echo "error: the server of $image ended before it was ready" >&2
      exit 1
    fi
    sleep 5
  done
}

docker pull "$ref"
vllm=$(label veneer.vllm.version)
ours=http://127.0.0.1:${GPU_PORT:=18000} stock=http://127.0.0.1:$((GPU_PORT + 1))

serve "$ref" "$GPU_PORT" --volume "$PWD/scripts/as_mlnode.sh:/as_mlnode.sh:ro" --entrypoint /as_mlnode.sh
make test-gonka-live VLLM="$vllm" URL="$ours" JUNIT=build/gpu-live.xml
.venv/bin/gonka-poc selftest --url "$ours" --reference "$reference" --callback-host 127.0.0.1
echo '<testsuite><testcase classname="gonka-poc" name="selftest --reference"/></testsuite>' >build/gpu-selftest.xml

serve "$(label org.opencontainers.image.base.name)@$(label org.opencontainers.image.base.digest)" $((GPU_PORT + 1))
make test-gonka-against-stock VLLM="$vllm" URL="$ours" STOCK_URL="$stock" JUNIT=build/gpu-stock.xml

.venv/bin/veneer results build/gpu-{live,selftest,stock}.xml --vllm "$vllm" --image "$ref" \
  --suite "gpu-gate ($model, tensor parallelism $parallel)" --output "$results/gpu-${ref##*:}.json"
