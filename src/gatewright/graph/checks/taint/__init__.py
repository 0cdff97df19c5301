"""Taint analysis: no model output may reach or select an effect without passing a gate."""
