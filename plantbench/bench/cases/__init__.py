"""The cases, a module for each family. Each is imported by the driver, so it loads nothing heavy
until an implementation is called.
"""
