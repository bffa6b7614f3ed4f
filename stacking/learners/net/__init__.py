"""The neural net's arithmetic, in NumPy. `families/net.py` is its learner."""
