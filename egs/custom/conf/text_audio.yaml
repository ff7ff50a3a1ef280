# Text and audio alone. It learns more slowly than the systems with video, so it trains until dev stops improving.
base: give.yaml
visual_encoder: none
fusion: none
objectives: {alignment: 0}
training: {epochs: 40, halve_every: 8, patience: 6, keep: best}
