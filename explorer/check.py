"""The documented home of `check`."""

from explorer.diagnostics.check import CheckResult, check, run

__all__ = ["CheckResult", "check", "run"]
