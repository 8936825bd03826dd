"""How each kind of model becomes tasks. Any study can use any of them."""
