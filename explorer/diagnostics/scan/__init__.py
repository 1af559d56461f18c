"""What a pipeline does to a whole dataset, found without decoding an image."""

from explorer.diagnostics.scan.report import ScanReport
from explorer.diagnostics.scan.scanning import scan, scanning

__all__ = ["ScanReport", "scan", "scanning"]
