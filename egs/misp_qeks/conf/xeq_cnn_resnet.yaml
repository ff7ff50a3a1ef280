# XEQ-Matcher with its own lip reader: the benchmark system, retrained as the paper does.
base: give_cnn_resnet.yaml
fusion: mask
