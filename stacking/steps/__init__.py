"""Steps: what is done to a fit's rows before its learner sees them.

A new step is one class, and one line in `chain.STEPS`.
"""
