"""Which explanation methods can be trusted on this data?"""
