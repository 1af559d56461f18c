"""The result of a scan, as text, HTML and a picture."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import TYPE_CHECKING

from explorer.diagnostics.plotted import PlottedReport
from explorer.diagnostics.scan.measures import ScanMeasures

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SCHEMA_VERSION = 1


class ScanReport(ScanMeasures, PlottedReport):
    _figure_description = "Plots of the scan"

    def to_json(self) -> str:
        plain = ("total", "scanned", "masks_scanned", "done", "views", "small", "with_boxes")
        report = {
            "schema_version": SCHEMA_VERSION,
            **{name: getattr(self, name) for name in (*plain, "emptied", "reasons", "padding")},
            "classes": [{"label": n, **asdict(one)} for n, one in self.classes.items()],
            "mask_classes": [{"label": n, **asdict(one)} for n, one in self.mask_classes.items()],
            "keypoints": asdict(self.keypoints),
            "output_sizes": [
                {"height": height, "width": width, "count": count}
                for (height, width), count in sorted(self.output_sizes.items())
            ],
            "halves": {
                dtype: {"wrong": half.wrong, "collapsed": half.collapsed}
                for dtype, half in self.halves.items()
            },
            "worst": {
                kind: [self.names[at] for at in positions if at in self.names]
                for kind, positions in self.worst.items()
            },
            "failures": [
                {"position": at, "cause": why} for at, why in sorted(self.failures.items())
            ],
        }
        return json.dumps(report, indent=2)

    def figure(self) -> Figure:
        """Plots the boxes' losses and sizes, the masks and the padding, where the data has them."""
        from explorer.diagnostics.scan.figure import scan_figure

        return scan_figure(self)
