"""Users' models, from a factory or a trained file."""
