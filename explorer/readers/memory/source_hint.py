"""Writes the Python lines that turn the user's whole dataset into a `source` for an export."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from explorer.base.quiet import tf
from explorer.readers.memory.elements import Part
from explorer.readers.memory.pixel_range import PixelRange


@dataclass(frozen=True)
class SourceHint:
    """How `ex.load` converted the first elements. The whole dataset needs the same conversion."""

    opening: tuple[str, ...]  # lines that define `dataset`
    parts: Mapping[str, Part]
    batched: bool
    channels_first: bool
    channels: int  # 0 for images without that axis
    pixel_range: PixelRange
    has_labelled_padding: bool  # rows of 0 or -1 whose label does not mark them as padding
    one_hot: frozenset[str]  # the roles that have a weight for each class

    def hint(self, box_format: str) -> str:
        body = [*self._image(), 'sample = {"image": image}', *self._targets(), "return sample"]
        # Dataset.map spreads a tuple over the parameters.
        is_tuple = all(part.keys and isinstance(part.keys[0], int) for part in self.parts.values())
        box_argument = f", source_box_format={box_format!r}" if "boxes" in self.parts else ""
        return "\n".join(
            [
                *self.opening,
                "def as_sample(*element):" if is_tuple else "def as_sample(element):",
                *(f"    {line}" for line in body),
                f"source = dataset{'.unbatch()' if self.batched else ''}.map(as_sample)",
                f"batches = make_dataset(source=source{box_argument})",
            ]
        )

    def _value(self, role: str) -> str:
        part = self.parts[role]
        code = "element" + "".join(f"[{key!r}]" for key in part.keys)
        if isinstance(part.value, tf.SparseTensor):
            return f"tf.sparse.to_dense({code})"
        ragged = isinstance(part.value, tf.RaggedTensor) and part.value.ragged_rank > self.batched
        return f"{code}.to_tensor()" if ragged else code

    def _image(self) -> list[str]:
        code = self._value("image")
        if self.parts["image"].value.dtype == tf.string:
            return [f"image = tf.io.decode_image({code}, channels=3, expand_animations=False)"]
        lines = [f"image = {code}"]
        if self.channels_first:
            lines.append("image = tf.transpose(image, [1, 2, 0])")
        if self.channels < 3:
            gray = "image" if self.channels else "image[..., None]"
            lines.append(f"image = tf.repeat({gray}, 3, axis=-1)")
        if self.channels > 3:
            lines.append("image = image[..., :3]")
        scale, offset, _ = self.pixel_range
        if (scale, offset) != (1, 0):
            lines.append(f"image = tf.cast(image, tf.float32) * {scale} + {offset}")
        return lines

    def _ids(self, role: str) -> str:
        code = self._value(role)
        return f"tf.cast({f'tf.argmax({code}, -1)' if role in self.one_hot else code}, tf.int32)"

    def _targets(self) -> list[str]:
        lines = []
        if "boxes" in self.parts:
            boxes = f"tf.reshape(tf.cast({self._value('boxes')}, tf.float32), [-1, 4])"
            labels = "tf.zeros(tf.shape(boxes)[:1], tf.int32)"
            if "labels" in self.parts:
                labels = f"tf.reshape({self._ids('labels')}, [-1])"
            lines += [f"boxes = {boxes}", f"labels = {labels}"]
            if self.has_labelled_padding:
                padding = "tf.reduce_all(boxes == 0, 1) | tf.reduce_all(boxes == -1, 1)"
                lines.append(f"labels = tf.where({padding}, -1, labels)")
            lines.append("sample.update(boxes=boxes, labels=labels)")
        flags = [role for role in self.parts if role.startswith("flags/")]
        lines += [f'sample["{role}"] = tf.cast({self._value(role)}, tf.bool)' for role in flags]
        if "mask" in self.parts:
            lines.append(f'sample["mask"] = tf.reshape({self._ids("mask")}, tf.shape(image)[:2])')
        if "label" in self.parts:
            lines.append(f'sample["label"] = tf.reshape({self._ids("label")}, [])')
        return lines
