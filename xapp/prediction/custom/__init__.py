"""Adapters that run a user's class as a `Forecaster` and contain its faults.

An exception or an invalid result is logged once with its traceback, and counted. The UE then has no
forecast for that call. A failed update also deletes its track.
"""
