"""The library: reads what the caller points at, and hands it to the controller.

Heavy modules are imported by the calls that need them, which keeps `status` and `stage` quick.
"""
