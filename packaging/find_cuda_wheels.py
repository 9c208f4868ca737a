"""Prints where pip put the CUDA wheels that pyproject.toml requires, if it did."""

import sys
from pathlib import Path

folders = (Path(entry, "nvidia", "cu13") for entry in sys.path)
print(next((folder for folder in folders if (folder / "bin" / "ptxas").exists()), ""))
