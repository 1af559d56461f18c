"""How fast the exported module is, measured in a process of its own."""

from explorer.diagnostics.throughput.measuring import Throughput, measure

__all__ = ["Throughput", "measure"]
