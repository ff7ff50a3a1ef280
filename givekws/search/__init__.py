"""Keywords in recordings of any length: a first pass proposes candidates, and the model rescores them."""
