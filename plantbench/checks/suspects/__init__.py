"""On which images does a model look away from the plant?"""
