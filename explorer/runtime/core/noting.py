"""Notes what the steps drew, for a preview. Elsewhere a scene has no notes, and no op is added."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from .scene import Scene


def note_draws(scene: Scene, **values: Any) -> Scene:
    """Appends values to the scene's notes. Pass a function for one that only the note needs.

    The notes are one vector of strings, which a branch of a graph can return: the values' names,
    and then each value as a serialised tensor. A value of None is left out.
    """
    if scene.facts.notes is None:
        return scene
    made = {name: v() if callable(v) else v for name, v in values.items() if v is not None}
    entry = tf.stack([" ".join(made), *map(tf.io.serialize_tensor, made.values())])
    notes = tf.concat([scene.facts.notes, entry], 0)
    return scene._replace(facts=scene.facts._replace(notes=notes))
