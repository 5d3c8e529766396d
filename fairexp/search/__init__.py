"""The curve, a tolerance and the promise. They see logits and counts, and never what made them."""
