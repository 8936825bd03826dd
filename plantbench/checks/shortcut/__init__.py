"""Do the images give the label away around the plant?"""
