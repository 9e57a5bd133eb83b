"""Manages a run, which is the folder that holds one model's settings, data and weights.

These modules check and plan what a command will do to the folder, load its trained weights, and
record how those weights were trained.
"""
