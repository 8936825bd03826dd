"""The parts of the page. Each has its findings, tables and figures, and a template of its name.

A figure or table is None where its results are absent.
"""
