"""The defaults that go with the shipped detector. Importing them loads nothing heavy."""

DETECTOR_SIZE = 512
THRESHOLD = 0.5
"""The best on the validation splits, by benchmarks/threshold.py."""
