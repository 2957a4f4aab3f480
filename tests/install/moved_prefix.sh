#!/usr/bin/env bash
# Installs the build folder $1, moves the installation, and uses it as a plugin's author would.
set -euo pipefail

build=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

cmake --install "$build" --prefix "$work/first" >/dev/null
prefix="$work/moved here"
mv first "$prefix"
PATH=$prefix/bin:$PATH
unset DTENGINE_PLUGIN_PATH

if grep -rF -e "$build" -e "$work/first" "$prefix/lib/cmake"; then fail "the CMake package names an old place"; fi
libraries=$(ldd "$prefix/bin/dtengine" "$prefix/lib/dtengine/plugins/datasets.so")
[[ $(grep -cF "libdtengine_sdk.so => $prefix/" <<<"$libraries") == 2 ]] || fail "the SDK is found elsewhere: $libraries"
dtengine run "$prefix/share/dtengine/configs/quickstart.yaml" "train.length=2 steps" data.val=null

completed() {
  COMP_WORDS=(dtengine "$@") COMP_CWORD=$#
  _dtengine
  echo "${COMPREPLY[*]}"
}
# shellcheck disable=SC1091  # It is generated.
source "$prefix/share/bash-completion/completions/dtengine"
[[ $(completed che) == "check check-plugin" ]] || fail "commands are not completed"
[[ $(completed run my.yaml --re) == --restart ]] || fail "flags are not completed"
[[ $(completed bench --mode i) == infer ]] || fail "a flag's choices are not completed"
[[ $(completed new-plugin m) == "model metric" ]] || fail "kinds are not completed"
[[ -z $(completed run my) ]] || fail "files are not left to the shell"

read -ra kinds <<<"$(completed new-plugin '')"
[[ $(printf '%s.cpp\n' "${kinds[@]}" | sort) == "$(cd "$prefix/share/dtengine/templates" && printf '%s\n' *.cpp | sort)" ]] ||
  fail "the kinds and the scaffolds differ"
for kind in "${kinds[@]}"; do
  dtengine new-plugin "$kind" "my_$kind"
  cmake -S "my_$kind" -B "my_$kind/build"
  cmake --build "my_$kind/build"
  ctest --test-dir "my_$kind/build" --output-on-failure --no-tests=error
  dtengine run "my_$kind/config.yaml" "train.length=2 steps"
done

cat >all.yaml <<'END'
device: cpu
plugin_paths: [my_model/build, my_block/build, my_sampler/build, my_metric/build, my_dataset/build, my_transform/build]
model: my_model
blocks: [my_block, repvgg]
data:
  batch_size: 32
  train: {dataset: my_dataset, sampler: my_sampler, transforms: my_transform}
  val: {dataset: {name: my_dataset, length: 50}}
optimizer: {name: sgd, lr: 0.05, momentum: 0.9}
train: {length: 20 epochs}
eval: {metrics: [accuracy, my_metric], stop_at: {my_metric: 0.95}}
distributed: {processes: 2}
END
dtengine run all.yaml
grep -q target_reached runs/all/result.json || fail "the plugins together do not learn"
grep -aq conv2.copy1.conv.1x1.conv.weight runs/all/final.safetensors || fail "repvgg is not nested in the block"
dtengine export runs/all --out fused.safetensors
dtengine export runs/all --out fused.onnx
