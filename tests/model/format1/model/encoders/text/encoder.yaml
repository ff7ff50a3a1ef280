stream: text
name: lexicon
options:
  lexicon: /lexicon.txt
output_dim: 1
rate: 0.0
outside_weights: null
fingerprint: e0ee3692f36856e1
units: 6
