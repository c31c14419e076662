# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% tags=["parameters"]
profile = "full"
store = None
seeds = None
settings = {}
device = "auto"
workers = None
scheduler = None

# %%
import os
import sys
import time
from pathlib import Path

from icml25.harness import chapter
from icml25.papers import load_study

run, record = chapter.open_study(
    load_study("toy"), profile, store, seeds, settings, device, workers, scheduler
)
chapter.show_verdicts(run, record)
print("interpreter", sys.executable)

# %%
if Path("kernel-die").exists():
    os._exit(1)
if Path("kernel-raise").exists():
    raise ArithmeticError("the chapter was told to fail")
if Path("kernel-hang").exists():
    Path("kernel-is-hanging").touch()
    time.sleep(600)
