"""Read by each Python process that the tests start. There are hundreds, and most only import."""

import atexit
import gc
import sys

gc.set_threshold(100_000)  # collections are a fifth of the time that importing PyTorch takes
atexit.register(gc.freeze)  # and the last one takes a second
sys.modules["rfc3987_syntax"] = None  # jsonschema can do without it, and it takes two seconds
