#!/usr/bin/env bash
# Install from a wheel and from git, each in a fresh environment outside the checkout, and use it as a newcomer would.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"${PYTHON:-python3}" -m pip wheel --quiet --no-deps "$checkout"
model=(steadyframe.demo.network:Glass --weights steadyframe-demo/before.pth)
for source in "git+file://$checkout" "$scratch"/steadyframe-*.whl; do
    cd "$(mktemp -d -p "$scratch")"
    "${PYTHON:-python3}" -m venv env
    env/bin/pip install --quiet "${TORCH:-torch}" "$source"
    env/bin/steadyframe demo
    env/bin/steadyframe measure "${model[@]}" steadyframe-demo/clip.mp4
    env/bin/steadyframe stabilize "${model[@]}" steadyframe-demo/photos -o steady.pth --steps 20 --no-keep-style
    env/bin/steadyframe run "${model[@]}" steadyframe-demo/clip.mp4 -o out.mp4 --compare steady.pth
    { env/bin/steadyframe export "${model[@]}" -o model.onnx 2>&1 || true; } | grep -F 'pip install ".[onnx]"'
    { env/bin/steadyframe app 2>&1 || true; } | grep -F '[app]'
done

# With its extra, the wheel's app filters a clip in a browser.
env/bin/pip install --quiet --upgrade 'pip>=25.1'
env/bin/pip install --quiet "${source}[app]" --group "$checkout/pyproject.toml:test"
env/bin/pytest "$checkout/tests/app/test_in_browser.py" -k dropped_pair
