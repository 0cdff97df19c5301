"""Derives one run from another (fork, redrive, merge, rerun) without repeating an effect.

A lineage is a first run and every run that derives from it. Together, those runs perform each effect once.
"""
