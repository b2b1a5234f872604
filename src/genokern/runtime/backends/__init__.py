"""One module for each kind of device. `registry.py` lists them, and `base.py` has their interface."""
