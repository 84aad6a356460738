"""Fitting the decision rule, and measuring it: review thresholds, label sets and bounds."""
