"""The timing report: each feature beside its baseline."""
