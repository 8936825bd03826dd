"""A TOML file for each study, and what turns one into tasks."""
