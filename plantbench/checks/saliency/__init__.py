"""What do the first paper's models look at?"""
