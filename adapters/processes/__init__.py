"""Jobs as guarded processes on this machine, and the folders that they run in."""
