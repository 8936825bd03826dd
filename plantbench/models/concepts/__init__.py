"""Concepts: factors of a frozen network's feature maps, which can be shown as pictures."""
