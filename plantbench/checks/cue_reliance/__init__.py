"""Does each model use how the images were taken?"""
