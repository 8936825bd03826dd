"""Tests, metrics and feature selection."""
