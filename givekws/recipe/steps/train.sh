#!/usr/bin/env bash
# Trains the network, or goes on from its checkpoint, into exp/<tag>/model/.
exec givekws stage train "$@"
