"""Saliency maps, and the test of their significance."""
