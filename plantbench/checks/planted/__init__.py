"""Would a planted shortcut be taken, and would it be found?"""
