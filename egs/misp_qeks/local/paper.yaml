# The published [AUC, EER] in percent, by fusion and lip encoder. RESULTS.md shows the matching row beside ours.
source: Table 1 of arXiv:2610.07046
trials: 50000
systems:
  none none:
    name: Text + audio only
    eval_seen: {clean: [94.97, 13.20], snr-10: [73.93, 33.53], avg: [86.23, 22.43]}
    eval_blind: {clean: [97.99, 7.92], snr-10: [71.72, 35.15], avg: [87.98, 19.71]}
  mask cnn_resnet:
    name: XEQ-Matcher with CNN-ResNet
    eval_seen: {clean: [95.00, 13.37], snr-10: [74.11, 33.52], avg: [86.33, 22.39]}
    eval_blind: {clean: [98.20, 7.37], snr-10: [74.15, 33.19], avg: [89.17, 18.46]}
  give cnn_resnet:
    name: GIVE-KWS with CNN-ResNet
    eval_seen: {clean: [95.21, 13.08], snr-10: [74.45, 33.18], avg: [86.70, 22.10]}
    eval_blind: {clean: [98.44, 6.80], snr-10: [74.21, 33.13], avg: [89.49, 17.97]}
  mask avhubert:
    name: XEQ-Matcher with AV-HuBERT
    eval_seen: {clean: [96.61, 10.09], snr-10: [90.05, 18.67], avg: [93.73, 14.07]}
    eval_blind: {clean: [98.96, 5.25], snr-10: [96.40, 10.14], avg: [97.88, 7.43]}
  give avhubert:
    name: GIVE-KWS with AV-HuBERT
    eval_seen: {clean: [97.53, 7.92], snr-10: [93.62, 13.96], avg: [95.81, 10.75]}
    eval_blind: {clean: [98.94, 4.91], snr-10: [96.72, 9.01], avg: [97.99, 6.87]}
