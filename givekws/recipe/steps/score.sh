#!/usr/bin/env bash
# Measures AUC and EER, into exp/<tag>/results.json and RESULTS.md.
exec givekws stage score "$@"
