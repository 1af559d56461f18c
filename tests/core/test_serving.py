"""What a SavedModel of `preprocess` holds, and that it computes the same without XLA."""

import io

import numpy as np
import pytest
from PIL import Image
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import explorer as ex
from explorer.base.quiet import tf
from tests.core.support import exported, photo

STEPS = [
    ex.Affine((10, 10), when="always"),
    ex.Resize(32, 48, "pad"),
    ex.AutoContrast(probability=1, when="always"),
    ex.Normalize(),
]


def compiled_functions(graph):
    """The names of the functions and calls in a GraphDef that only XLA may run."""
    functions = graph.library.function
    nodes = [*graph.node, *(node for function in functions for node in function.node_def)]
    named = [(node.name, node) for node in nodes] + [(f.signature.name, f) for f in functions]
    return [
        name
        for name, one in named
        if "_XlaMustCompile" in one.attr and one.attr["_XlaMustCompile"].b
    ]


@pytest.mark.slow
def test_a_saved_model_needs_no_xla_whatever_was_traced_before_or_after(tmp_path):
    pipeline = ex.Pipeline(STEPS, fill=(1, 2, 3))
    module = exported(pipeline, None, tmp_path)

    def trace_training():
        augment = tf.function(
            lambda image: module.augment({"image": image}, seed=0, epoch=0, index=0)
        )
        return augment.get_concrete_function(tf.TensorSpec([None, None, 3], tf.uint8)).graph

    @tf.function(input_signature=[tf.TensorSpec([], tf.string)])
    def serve(content):
        batch = module.preprocess(content)
        geometry = batch["geometry"]
        return {
            "image": batch["image"],
            "boxes": module.boxes_to_source(tf.ones([1, 1, 4]), geometry),
            "points": module.points_to_source(tf.ones([1, 2]), geometry),
            "scores": module.masks_to_source(batch["image"], geometry)[0],
        }

    assert compiled_functions(trace_training().as_graph_def())
    model = tf.Module()
    model.serve = serve
    tf.saved_model.save(model, str(tmp_path / "model"))
    assert compiled_functions(trace_training().as_graph_def())
    saved = SavedModel.FromString((tmp_path / "model/saved_model.pb").read_bytes())
    assert compiled_functions(saved.meta_graphs[0].graph_def) == []

    loaded = tf.saved_model.load(str(tmp_path / "model"))
    # A warp reads beyond an image of one row or column.
    for pixels in (photo(40, 50), photo(1, 9000), photo(30, 1)):
        Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")
        expected = pipeline.apply(ex.Sample(pixels), training=False).image
        errors = np.abs(loaded.serve(content.getvalue())["image"][0] - expected)
        # AutoContrast magnifies the one level by which a rare value is rounded the other way.
        assert (errors > 1e-3).mean() < 0.01 and errors.max() < 0.06
