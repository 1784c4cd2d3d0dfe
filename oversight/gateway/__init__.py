"""Outside agents pass through the same gate as flows (docs/gateway.md)."""
