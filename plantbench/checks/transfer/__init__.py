"""Does the score hold on another data set, or at sites that were held out?"""
