"""Does a model make use of the background?"""
