"""The local model that turns text into vectors."""

from soul_mcp.config import turn_off_telemetry

# This runs before any module of this package can import onnxruntime or the hub's client.
turn_off_telemetry()
