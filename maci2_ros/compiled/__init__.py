"""Compiles the kernels when the package is installed, and calls them without the compiler.

The libraries lie in this folder, and there are several so that they compile side by side.
"""

import os
import sys

# In a checkout's folder, Python takes the checkout over the installed package, whose libraries then serve.
__path__ += [os.path.join(entry, "maci2_ros", "compiled") for entry in sys.path]
