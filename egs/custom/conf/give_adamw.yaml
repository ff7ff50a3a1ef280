# GIVE-KWS under the training settings of best.yaml, which tells what tuning alone is worth.
base: give.yaml
objectives: {contrastive: 0.2}
training: {optimizer: adamw, lr: 0.0015, weight_decay: 0.05, halve_every: 4, clip_norm: 5, target_share: 0.5,
           hard_share: 0.4, epochs: 15, drop_video: 0.1}
