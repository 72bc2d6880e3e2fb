"""Starts clusters, and has each client's program run its cases against them.

`clients` builds those programs, `runner` talks to one, `setups` lists the clusters that a case
may ask for, `actions` and `errands` do what it asks, and `suite` brings them together.
"""
