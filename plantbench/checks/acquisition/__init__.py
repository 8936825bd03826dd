"""Does the way the images were taken give the label away?"""
