"""Puts any Python agent under Oversight's gate (docs/gateway.md). It imports no Django."""

from oversight_client.gate import AsyncGate, Gate
from oversight_client.protocol import Answer, Denied, GateError, NotAllowed

__all__ = ["Answer", "AsyncGate", "Denied", "Gate", "GateError", "NotAllowed"]
