"""LocalScore's speed test."""
