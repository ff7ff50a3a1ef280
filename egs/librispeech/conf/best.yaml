# egs/custom/conf/best.yaml without video.
base: ../../custom/conf/best.yaml
visual_encoder: none
