training: {optimizer: sgd, lr: 0.01, epochs: 6, drop_video: 0.1}
