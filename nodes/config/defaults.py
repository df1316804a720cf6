"""Defaults that more than the configuration needs. Importing them loads nothing heavy."""

DETECTOR_SIZE = 512
THRESHOLD = 0.5
"""The best on the validation splits, by benchmarks/threshold.py."""
RETENTION_DAYS, RETENTION_GIGABYTES = 14, 10
