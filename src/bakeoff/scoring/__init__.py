"""Metrics, calibration, paired comparisons and the verdict."""
