#!/usr/bin/env bash
# Fetches or fits the encoders, and dumps each set's features to dump/<set>-<stream>-*/feats.ark.
exec givekws stage features "$@"
