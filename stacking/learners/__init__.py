"""Learners: how each family is built, fitted and turned into a form.

A new family is one file in `families/`, and one line in `catalogue.FAMILIES`.
"""
