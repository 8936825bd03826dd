"""Users' models, from a factory, timm, a trained file or a function."""
