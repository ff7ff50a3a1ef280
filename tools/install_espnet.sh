#!/usr/bin/env bash
# Installs givekws with ESPnet, for the `espnet` audio encoder, in tools/espnet (several GB).
# It has an environment of its own, because ESPnet needs Python 3.12 or 3.13, and a torch that matches torchaudio.
#   [PYTHON=python3.12] tools/install_espnet.sh && export PATH=$PWD/tools/espnet/bin:$PATH
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3.12}
if ! "$python" -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 12), (3, 13)])'; then
    echo "install_espnet.sh: error: ESPnet needs Python 3.12 or 3.13. Name one with PYTHON=/path/to/python." >&2
    exit 1
fi

"$python" -m venv "$root/tools/espnet"
cd "$root"
tools/espnet/bin/python -m pip install --quiet torch==2.11.0 torchaudio==2.11.0 pytest --editable '.[espnet,mini]'
echo "Done. To use it: export PATH=$root/tools/espnet/bin:\$PATH"
