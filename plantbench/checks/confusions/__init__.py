"""Which classes does a model confuse?"""
