"""Does the way in which the images were taken give the label away, and does a model use that?"""
