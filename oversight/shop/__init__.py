"""The shop example (docs/shop.md). Start reading at `flows.py`."""
