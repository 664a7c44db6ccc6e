"""Whether a test can limit the memory of a process."""

import os
import sys

# ASan reserves terabytes, and only Linux counts mapped memory as data.
CAN_CAP_MEMORY = "asan" not in os.environ.get("LD_PRELOAD", "") and sys.platform == "linux"
