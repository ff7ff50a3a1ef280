# Text and audio alone, trained until dev stops improving. docs/configuration.md lists every key.
visual_encoder: none
objectives: {alignment: 0}
training: {optimizer: adamw, lr: 0.001, epochs: 20, halve_every: 5, patience: 5, keep: best}
