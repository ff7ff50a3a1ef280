#!/usr/bin/env bash
# Scores every set in every condition, into exp/<tag>/decode/<set>/<condition>/scores.
exec givekws stage decode "$@"
