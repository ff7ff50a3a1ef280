# XEQ-Matcher with AV-HuBERT: video masks the audio instead of being injected into it.
base: give_avhubert.yaml
fusion: mask
