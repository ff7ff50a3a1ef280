#!/usr/bin/env bash
# Finds the phone times of the training set, into dump/align-*/phones.ctm.
exec givekws stage align "$@"
