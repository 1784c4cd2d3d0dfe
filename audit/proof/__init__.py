"""Everything an outside auditor runs. Nothing here imports Django."""
