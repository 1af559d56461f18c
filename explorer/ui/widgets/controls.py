"""One control for each kind of setting. A control reports values; the pipeline judges them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import ipywidgets as w

from explorer.steps import settings as kinds
from explorer.ui.widgets import parts
from explorer.ui.widgets.numbers import format_number, parse_number, parse_numbers

MOST_BANDS = 512  # that can be typed into one box: each gets a row of controls


class Changed(Protocol):
    def __call__(self, value: Any, /, slider: object = None) -> object:
        """`slider` is the one that moved, if any: a drag is one change."""


class Control:
    """`widgets` stand beside the label, and `below` in rows of their own."""

    widgets: Sequence[w.Widget] = ()
    below: Sequence[w.Widget] = ()

    def __init__(self, kind: Any, changed: Changed) -> None:
        self.kind, self.changed = kind, changed
        self.inputs = parts.Inputs()
        self.build()

    def build(self) -> None:
        raise NotImplementedError

    def write(self, value: Any) -> None:
        self.widgets[0].value = value

    def show(self, value: Any) -> None:
        with self.inputs.writing():
            self.write(value)

    def suggest(self, values: Sequence[Any]) -> None:
        """Takes the values that suit the data or the step just now, if it has a use for them."""

    def enter(self, value: Any, slider: object = None) -> None:
        self.changed(value, slider)  # first, so that the picture is the first thing on its way
        self.show(value)

    def input(self, widget_type: type, action: Callable[[Any], object], **traits: Any) -> Any:
        traits.setdefault("tooltip", self.kind.help)
        return self.inputs.on(parts.make(widget_type, **traits), action)

    def checkbox(self, action: Callable[[Any], object], **traits: Any) -> w.Checkbox:
        return self.input(w.Checkbox, action, indent=False, **traits)


class NumberControl(Control):
    """A slider over the usual stretch, and a box that takes any number.

    The slider counts whole notches. Given a fraction, the browser would round it and report the
    result as if the user had moved the handle.
    """

    value: Any = None
    _is_sliding = False

    def build(self) -> None:
        self.slider = self.new_slider(w.IntSlider)
        self.widgets = [self.slider, self.new_box(self.enter)]

    def new_slider(self, slider_type: type) -> Any:
        self.origin = self.kind.usual[0] % self.kind.step if self.kind.whole else 0
        low, high = map(self.notch, self.kind.usual)
        return self.input(slider_type, self.moved, min=low, max=high, readout=False)

    def new_box(self, action: Callable[[Any], object]) -> w.Text:
        box = parts.number_box(self.kind.help, self.kind.step)
        return self.inputs.on(box, lambda typed: action(parse_number(typed)))

    def notch(self, value: float) -> int:
        return round((value - self.origin) / self.kind.step)

    def value_at(self, notch: Any) -> Any:
        return round(self.origin + notch * self.kind.step, 10)

    def moved(self, notch: Any) -> None:
        self._is_sliding = True
        try:
            self.enter(self.value_at(notch), self.slider)
        finally:
            self._is_sliding = False

    def is_possible(self, value: Any) -> bool:
        return not isinstance(value, str) and self.kind.low <= value <= self.kind.high

    def place_handles(self, *values: Any) -> None:
        """Also stretches the slider to possible values outside it, and only for so long."""
        if self._is_sliding or not all(map(self.is_possible, values)):
            return
        slider, notches = self.slider, sorted(map(self.notch, values))
        low, high = map(self.notch, self.kind.usual)
        # In messages of their own: the browser would clamp a value that came with its limit.
        slider.min, slider.max = min(slider.min, notches[0]), max(slider.max, notches[-1])
        slider.value = notches if len(notches) > 1 else notches[0]
        slider.min, slider.max = min(low, notches[0]), max(high, notches[-1])

    def write(self, value: Any) -> None:
        self.value, self.widgets[1].value = value, format_number(value)
        self.place_handles(value)


class SpanControl(NumberControl):
    def build(self) -> None:
        self.slider = self.new_slider(w.IntRangeSlider)
        self.boxes = [
            self.new_box(lambda low: self.enter((low, self.value[1]))),
            self.new_box(lambda high: self.enter((self.value[0], high))),
        ]
        # Two handles need more room than is left beside two boxes.
        self.widgets = [self.boxes[0], parts.text("to", "ax-faint"), self.boxes[1]]
        self.below = [parts.row(self.slider, classes="ax-range")]

    def value_at(self, notch: Any) -> Any:
        """The end whose handle has not moved keeps its value, such as 4/3."""
        exact = {self.notch(end): end for end in self.value if self.is_possible(end)}
        return tuple(exact.get(at, NumberControl.value_at(self, at)) for at in notch)

    def write(self, value: Any) -> None:
        self.value = value
        self.boxes[0].value, self.boxes[1].value = map(format_number, value)
        self.place_handles(*value)


class _Numbers:
    """Named numbers that make up one setting, a row for each."""

    def __init__(self, kind: kinds.Scalar, names: Sequence[str], changed: Changed) -> None:
        self.values: list[Any] = []
        self.controls = []
        for position in range(len(names)):

            def entered(value: Any, slider: object = None, position: int = position) -> None:
                self.values[position] = value
                changed(tuple(self.values), slider)

            self.controls.append(NumberControl(kind, entered))
        rows = zip(names, self.controls, strict=True)
        self.widget = parts.column(
            *(parts.field(name, kind.help, *one.widgets, classes="ax-part") for name, one in rows)
        )

    def show(self, values: Sequence[Any] | None) -> None:
        parts.set_visible(self.widget, values is not None)
        if values is not None:
            self.values = list(values)
            for control, value in zip(self.controls, values, strict=True):
                control.show(value)


class PerChannelControl(Control):
    def build(self) -> None:
        self.one = NumberControl(self.kind, self.entered)
        self.several = _Numbers(self.kind, ("red", "green", "blue"), self.changed)
        self.apart = self.checkbox(self.split, description="RGB", tooltip="One value per channel")
        self.named = {
            name: self.checkbox(partial(self.choose, name), description=name)
            for name in self.kind.choices
        }
        self.widgets = [*self.one.widgets, self.apart, *self.named.values()]
        self.below = [parts.column(self.several.widget)]

    def entered(self, value: Any, slider: object = None) -> None:
        """The one box also takes a number for each channel."""
        numbers = parse_numbers(value) if isinstance(value, str) else None
        if numbers and len(numbers) == 1:
            value = numbers[0]
        elif numbers and (len(numbers) == 3 or (self.kind.bands and len(numbers) <= MOST_BANDS)):
            value = tuple(numbers)
        self.enter(value, slider)

    def last_number(self) -> Any:
        last = self.one.value
        return last if isinstance(last, int | float) else self.kind.usual[0]

    def choose(self, name: str, is_on: bool) -> None:
        self.enter(name if is_on else self.last_number())

    def split(self, apart: bool) -> None:
        self.enter((self.last_number(),) * 3 if apart else self.several.values[0])

    def write(self, value: Any) -> None:
        self.apart.value = apart = isinstance(value, list | tuple)
        if apart and len(value) != len(self.several.controls):
            bands = [f"band {n + 1}" for n in range(len(value))]
            names = ("red", "green", "blue") if len(value) == 3 else bands
            self.several = _Numbers(self.kind, names, self.changed)
            self.below[0].children = [self.several.widget]
        self.several.show(value if apart else None)
        for name, box in self.named.items():
            box.value = value == name
        has_one_box = not apart and value not in self.kind.choices
        for widget in self.one.widgets:
            parts.set_visible(widget, has_one_box)
        if has_one_box:
            self.one.show(value)


class PositionControl(Control):
    def build(self) -> None:
        self.shares = _Numbers(self.kind, ("x", "y"), self.changed)
        options = [*self.kind.choices, "at x, y"]
        self.widgets = [self.input(w.Dropdown, self.chosen, options=options)]
        self.below = [self.shares.widget]

    def chosen(self, name: str) -> None:
        named = name in self.kind.choices
        self.enter(name if named else tuple(self.shares.values or self.kind.example))

    def write(self, value: Any) -> None:
        self.widgets[0].value = value if isinstance(value, str) else "at x, y"
        self.shares.show(None if isinstance(value, str) else value)


class ChoiceControl(Control):
    def build(self) -> None:
        self.choices = self.kind.choices
        options = [(str(choice), choice) for choice in self.choices]
        self.widgets = [self.input(w.Dropdown, self.changed, options=options)]

    def suggest(self, values: Sequence[Any]) -> None:
        self.choices = values

    def write(self, value: Any) -> None:
        # An open choice may hold any name, such as that of a map in other data.
        options = tuple((str(one), one) for one in dict.fromkeys([*self.choices, value]))
        if options != self.widgets[0].options:
            self.widgets[0].options = options
        super().write(value)


class ToggleControl(Control):
    def build(self) -> None:
        self.widgets = [self.checkbox(self.changed)]


class TextControl(Control):
    widget_type: type = w.Text

    def build(self) -> None:
        self.widgets = [
            self.input(
                self.widget_type,
                lambda typed: self.changed(self.parse(typed)),
                continuous_update=False,
                placeholder=self.kind.expected(),
            )
        ]

    def parse(self, typed: str) -> Any:
        return typed


class NamesControl(TextControl):
    def parse(self, typed: str) -> list[str]:
        return [name.strip() for name in typed.split(",") if name.strip()]

    def write(self, value: Any) -> None:
        super().write(", ".join(value))


class WeightsControl(TextControl):
    def parse(self, typed: str) -> Any:
        """Numbers such as `3, 1`. Other text goes on as it is, and is refused by name."""
        numbers = parse_numbers(typed.replace(",", " "))
        return typed if numbers is None else [float(number) for number in numbers]

    def write(self, value: Any) -> None:
        super().write(value if isinstance(value, str) else ", ".join(f"{n:g}" for n in value))


class TableControl(TextControl):
    widget_type = w.Textarea

    def parse(self, typed: str) -> Any:
        """Pairs such as `7: 0, 8: 1`. Other text goes on as it is, and is refused by name."""
        entries = [entry for entry in re.split(r"[,\n]", typed.strip("{} \n")) if entry.strip()]
        pairs = [re.fullmatch(r"\s*(-?\d{1,30})\s*:\s*(-?\d{1,30})\s*", entry) for entry in entries]
        table = {str(int(pair[1])): int(pair[2]) for pair in pairs if pair}
        return table if len(table) == len(entries) else typed

    def write(self, value: Any) -> None:
        if not isinstance(value, str):
            value = "\n".join(f"{old}: {new}" for old, new in value.items())
        super().write(value)


class OptionalControl(Control):
    """A tick box that sets or unsets another control."""

    def build(self) -> None:
        self.last = self.kind.example
        self.inner = _plain_control(self.kind, self.entered)
        self.switch = self.checkbox(lambda on: self.enter(self.last if on else None))
        self.unset = parts.text("not set", "ax-faint", self.kind.help)
        self.widgets = [self.switch, self.unset, *self.inner.widgets]
        self.below = [parts.column(*self.inner.below)] if self.inner.below else []

    def suggest(self, values: Sequence[Any]) -> None:
        self.inner.suggest(values)
        if self.last == self.kind.example or self.last not in values:
            self.last = values[0]

    def entered(self, value: Any, slider: object = None) -> None:
        self.last = value
        self.changed(value, slider)

    def write(self, value: Any) -> None:
        self.switch.value = value is not None
        parts.set_visible(self.unset, value is None)
        for widget in (*self.inner.widgets, *self.below):
            parts.set_visible(widget, value is not None)
        if value is not None:
            self.last = value
            self.inner.show(value)


_CONTROLS: dict[type, type[Control]] = {
    kinds.Scalar: NumberControl,
    kinds.Span: SpanControl,
    kinds.PerChannel: PerChannelControl,
    kinds.Position: PositionControl,
    kinds.Choice: ChoiceControl,
    kinds.Toggle: ToggleControl,
    kinds.Text: TextControl,
    kinds.Names: NamesControl,
    kinds.Weights: WeightsControl,
    kinds.Table: TableControl,
}


def _plain_control(kind: kinds.Setting, changed: Changed) -> Control:
    return next(_CONTROLS[base] for base in type(kind).__mro__ if base in _CONTROLS)(kind, changed)


def control_for(kind: kinds.Setting, changed: Changed) -> Control:
    return OptionalControl(kind, changed) if kind.optional else _plain_control(kind, changed)
