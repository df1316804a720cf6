"""Scores of the product against true labels, and the paper's experiments."""
