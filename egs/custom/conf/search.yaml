# best.yaml for searching long recordings. It gives up a little accuracy on cut-out clips.
base: best.yaml
conditions:
  # Nontargets that start and end within words, as most spans of a search do.
  train_cut: {cut: 0.6, train_share: 0.35, scored: false}
