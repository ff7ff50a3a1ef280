#!/usr/bin/env bash
# Reads the corpus, checks its media and merges equal clips, into data/<set>/.
exec givekws stage prepare "$@"
