"""Checks of plantbench against the software that the paper used."""
