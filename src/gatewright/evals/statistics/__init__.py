"""Confidence intervals for rates, and score thresholds that bound error rates."""
