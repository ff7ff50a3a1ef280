# XEQ-Matcher, the MISP-QEKS baseline: video masks the audio instead of being injected into it.
base: give.yaml
fusion: mask
