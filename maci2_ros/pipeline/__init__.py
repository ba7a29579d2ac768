"""Makes each of the three stages from a rig and its settings, and joins them. A node loads only its own.

A warm-up runs a stage once on made-up data, so that its compiled code is ready before real data comes.
"""
