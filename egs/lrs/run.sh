#!/usr/bin/env bash
# LRS2 or LRS3: ./run.sh --corpus DIR [--noise DIR]
set -euo pipefail
recipe=$(dirname "$(readlink -f "$0")")
# shellcheck source=tools/path.sh
. "$recipe/path.sh"
# shellcheck source=givekws/recipe/cmd.sh
. "$recipe/cmd.sh"
exec "$recipe/stages.sh" --recipe "$recipe" --layout lrs --default-config give.yaml "$@"
