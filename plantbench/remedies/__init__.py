"""Models that are kept from a shortcut, and the report of what that changed."""
