"""Which model is the most accurate, and how sure is that?"""
