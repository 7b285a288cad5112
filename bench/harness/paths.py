"""Where the sources live (read-only) and where everything generated goes."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ["KENAZ_BENCH_CACHE"]).resolve()
