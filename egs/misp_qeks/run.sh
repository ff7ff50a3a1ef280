#!/usr/bin/env bash
# MISP-QEKS: ./run.sh --corpus DIR. Until a corpus is given, a miniature, synthetic one stands in.
set -euo pipefail
recipe=$(dirname "$(readlink -f "$0")")
# shellcheck source=tools/path.sh
. "$recipe/path.sh"
# shellcheck source=givekws/recipe/cmd.sh
. "$recipe/cmd.sh"
exec "$recipe/stages.sh" --recipe "$recipe" --layout misp_qeks --default-config give_avhubert.yaml \
    --miniature-config mini.yaml "$@"
