"""The lock under which language data is loaded and WordNet is read."""

import os
import threading

LOADING = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=LOADING._at_fork_reinit)  # type: ignore[attr-defined]
