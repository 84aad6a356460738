"""Fitting the guard, which sends strange rows to review."""
