"""Replay the past: retrain every so often, and score the days that follow as the nights would."""
