import sys
from pathlib import Path

# These tests share the modules beside them, and the scoring tests' random models.
sys.path[:0] = [str(Path(__file__).parent), str(Path(__file__).parents[1] / "scoring")]
