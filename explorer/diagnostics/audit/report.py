"""The result of an audit, as text, as HTML and as a picture."""

from __future__ import annotations

import base64
import os
from dataclasses import dataclass, field
from functools import cached_property
from html import escape

from explorer.base.wording import counted
from explorer.diagnostics.audit.faults import HEADINGS
from explorer.diagnostics.audit.pictures import Illustration, illustration_png, sheet_png
from explorer.drawing.markup import save_png


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """One kind of fault, shown by its worst case.

    tried: run again with the remedy, the fault went away. pixels: the distance, where there is one.
    not_enough: remedies that were tried and fall short. error: the exception of a crash.
    stage: in a list or Sequential, the first that goes wrong.
    """

    kind: str
    policies: tuple[str, ...]
    message: str
    cause: str
    remedy: str
    tried: bool
    _illustration: Illustration
    pixels: float | None = None
    not_enough: tuple[str, ...] = ()
    error: BaseException | None = None
    stage: str | None = None

    @cached_property
    def picture(self) -> bytes:
        """A PNG."""
        return illustration_png(self._illustration)

    def _paragraphs(self) -> list[str]:
        if self.kind == "unchecked":
            remedy = f"To check it: {self.remedy}"
        else:
            remedy = f"Remedy ({'tried: it works' if self.tried else 'not tried'}): {self.remedy}"
        facts = [self.cause, self.message] if self.error else [self.message, self.cause]
        return [
            f"Under {', '.join(self.policies)}."
            + (f" It first goes wrong at {self.stage}." if self.stage else ""),
            *filter(None, facts),
            *(f"Not enough (tried): {text}" for text in self.not_enough),
            remedy,
        ]

    def __repr__(self) -> str:
        return "\n".join([HEADINGS[self.kind], *map(_indented, self._paragraphs())])

    def _repr_html_(self) -> str:
        source = base64.b64encode(self.picture).decode()
        heading = escape(HEADINGS[self.kind])
        return (
            '<div style="display:flex;flex-wrap:wrap;gap:4px 16px;margin:12px 0">'
            f'<img src="data:image/png;base64,{source}" alt="{heading}" '
            'style="width:520px;max-width:100%;align-self:flex-start;margin:0">'
            f'<div style="flex:1 1 280px;overflow-wrap:anywhere"><b>{heading}</b>'
            f"{''.join(map(_paragraph_html, self._paragraphs()))}</div></div>"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """What `audit` found. `notes` say what was run, and what was left out."""

    _name: str
    findings: list[Finding]
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """True only if everything could be checked and nothing was wrong."""
        return not self.findings

    def __bool__(self) -> bool:
        # Otherwise `assert audit(...)` would always pass.
        return self.ok

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Writes the whole report as one PNG."""
        blocks = [(HEADINGS[f.kind], f._paragraphs(), f._illustration) for f in self.findings]
        head = (self._headline(), [" ".join(self.notes)], None)
        save_png(path, lambda: sheet_png([head, *blocks]), overwrite)

    def _headline(self) -> str:
        faults = sum(finding.kind != "unchecked" for finding in self.findings)
        parts = [counted(faults, "fault")] if faults else []
        if faults < len(self.findings):
            parts.append("could not check everything" if faults else "could not check")
        return f"Audit of {self._name}: {'; '.join(parts) or 'ok'}"

    def __repr__(self) -> str:
        head = "\n".join([self._headline(), *map(_indented, self.notes)])
        return "\n\n".join([head, *map(repr, self.findings)])

    def _repr_html_(self) -> str:
        colour = "#1a7f37" if self.ok else "#d1242f"
        return (
            f'<div style="border-left:4px solid {colour};padding-left:12px">'
            f'<b style="font-size:1.15em">{escape(self._headline())}</b>'
            f"{_paragraph_html(' '.join(self.notes))}"
            f"{''.join(finding._repr_html_() for finding in self.findings)}</div>"
        )


def _indented(text: str) -> str:
    return "  " + text


def _paragraph_html(text: str) -> str:
    # The classes keep MathJax away from dollar signs in an error message.
    return f'<p class="tex2jax_ignore mathjax_ignore" style="margin:4px 0">{escape(text)}</p>'
