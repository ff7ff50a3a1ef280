#!/usr/bin/env bash
# Installs givekws with ESPnet, for the `espnet` audio encoder, in tools/espnet (several GB).
# It has an environment of its own, because ESPnet needs an older torch, which matches torchaudio.
#   tools/install_espnet.sh && export PATH=$PWD/tools/espnet/bin:$PATH
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=$("$root/tools/find_python.sh")

"$python" -m venv --clear "$root/tools/espnet"
cd "$root"
# ESPnet 202611 declares Python 3.13 as its last. On 3.14 it trains and encodes as tests/encoders/test_espnet.py expects.
tools/espnet/bin/python -m pip install --quiet --ignore-requires-python torch==2.11.0 torchaudio==2.11.0 pytest \
    --editable '.[espnet,mini]'
echo "Done. To use it: export PATH=$root/tools/espnet/bin:\$PATH"
