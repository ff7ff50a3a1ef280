#!/usr/bin/env bash
# Installs the Montreal Forced Aligner from conda-forge in tools/mfa (about 2 GB), with Kaldi's programs beside it.
# A recipe calls this when it needs MFA and finds none on PATH. Does nothing when that is done already.
set -euo pipefail
tools=$(cd "$(dirname "$0")" && pwd)
prefix=$tools/mfa
packages=(montreal-forced-aligner=3 'kaldi=*=cpu*')

# The mark is written last, so an installation that broke off runs again. A conda environment cannot be moved.
state="$prefix ${packages[*]}"
[ "$(cat "$prefix/installed" 2> /dev/null)" != "$state" ] || exit 0

if ! micromamba=$(command -v micromamba); then
    micromamba=$tools/micromamba
    case $(uname -sm) in
        "Linux x86_64") platform=linux-64 ;;
        "Linux aarch64") platform=linux-aarch64 ;;
        "Darwin x86_64") platform=osx-64 ;;
        "Darwin arm64") platform=osx-arm64 ;;
        *) echo "install_mfa.sh: error: put micromamba or mfa on PATH; there is none for $(uname -sm) to fetch" >&2; exit 1 ;;
    esac
    if [ ! -x "$micromamba" ]; then
        curl --fail --location --output "$micromamba" \
            "https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$platform"
        chmod +x "$micromamba"
    fi
fi

echo "Installing the Montreal Forced Aligner in $prefix. This takes a few minutes, once." >&2
rm -rf "$prefix"
"$micromamba" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}" >&2
echo "$state" > "$prefix/installed"
