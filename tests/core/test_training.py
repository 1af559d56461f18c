"""Exported modules, unedited, feed real Keras models in a process without `explorer`."""

import json
import re
from importlib.util import find_spec

import pytest
from PIL import Image

import explorer as ex
from explorer.bundled import sample_data
from tests.core.support import photo, run_standalone
from tests.notebooks import run_notebook

pytestmark = pytest.mark.slow

SMALL_MODELS = """
    import json, keras, tensorflow as tf
    from keras import layers
    import classes, masks

    keras.mixed_precision.set_global_policy("mixed_float16")

    def fit(dataset, epochs, *stack):
        keras.utils.set_random_seed(0)
        model = keras.Sequential([layers.Conv2D(12, 3, padding="same", activation="relu"), *stack])
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=255)
        model.compile(keras.optimizers.Adam(0.02), loss)
        return model.fit(dataset, epochs=epochs, verbose=0).history["loss"]

    def batches_that_fit_sees():
        seen = []
        def note(image):
            seen.append(float(image.numpy().astype(float).sum()))
            return image
        def noted(image, label):
            return tf.ensure_shape(tf.py_function(note, [image], image.dtype), image.shape), label
        keras.utils.set_random_seed(0)
        dataset = classes.make_dataset(layout="tuple", batch_size=128).map(noted)
        fit(dataset, 3, layers.GlobalMaxPooling2D(), layers.Dense(3))
        return seen

    print(json.dumps({
        "classifier": fit(classes.make_dataset(layout="tuple"), 8,
                          layers.GlobalMaxPooling2D(), layers.Dense(3, dtype="float32")),
        "segmenter": fit(masks.make_dataset(layout="tuple"), 6,
                         layers.Conv2D(19, 1, dtype="float32")),
        "runs": [batches_that_fit_sees() for _ in range(2)],
        "epochs": [float(image.numpy().astype(float).sum())
                   for image, _ in classes.make_dataset(layout="tuple", batch_size=128, epochs=3)],
    }))
"""


@pytest.mark.exhaustive(ci_cases=0)
def test_small_models_learn_in_mixed_precision_on_fresh_repeatable_draws(tmp_path):
    tail = [ex.Flip(), ex.Normalize(0.5, 0.25)]
    classes = ex.Pipeline([ex.RandomResizedCrop(16, 16, scale=(0.6, 1)), *tail], "mixed_float16")
    remap = ex.preset("cityscapes").steps[0]
    masks = ex.Pipeline([remap, ex.Resize(16, 32), *tail], "mixed_float16", batch_size=2)
    ex.export(classes, tmp_path / "classes.py", sample_data("imagenet"))
    ex.export(masks, tmp_path / "masks.py", sample_data("cityscapes"))
    found = json.loads(run_standalone(SMALL_MODELS, tmp_path).splitlines()[-1])
    for losses in (found["classifier"], found["segmenter"]):
        assert losses[-1] < 0.8 * losses[0]
    assert len(set(found["epochs"])) == 3
    assert found["runs"] == [found["epochs"]] * 2


def export_detection(folder):
    pipeline = ex.Pipeline([ex.Resize(64, 64, "pad"), ex.Flip()], box_format="yxyx", batch_size=2)
    ex.export(pipeline, folder / "pipeline.py", sample_data())


DOUBLES_BOXES = """
    for batch in dataset.take(2):
        (out,) = tf.data.Dataset.from_tensors(batch).map(layer)
        real = batch["bounding_boxes"][KEY].numpy() >= 0
        before, after = (b["bounding_boxes"]["boxes"] for b in (batch, out))
        after = after.to_tensor(-1, shape=before.shape) if hasattr(after, "to_tensor") else after
        np.testing.assert_allclose(after.numpy()[real], 2 * before.numpy()[real], atol=1e-3)
        assert out["images"].shape[1:] == (128, 128, 3) and real.any()
        assert out["segmentation_masks"].shape[1:] == (128, 128, 1)
"""


# Its loss compares the targets, as they are, with what it predicts. So they are in the right format
# if its own decoder turns them into the true boxes.
D_FINE = """
    encoder = keras_hub.models.HGNetV2Backbone(
        stem_channels=[3, 8, 8], stackwise_stage_filters=[[8, 8, 8, 1, 1, 3]] * 2,
        apply_downsample=[False, True], use_lightweight_conv_block=[False, False], depths=[1, 1],
        hidden_sizes=[8, 8], embedding_size=8, use_learnable_affine_block=False, hidden_act="relu",
        image_shape=(64, 64, 3), out_features=["stage2"],
    )
    backbone = keras_hub.models.DFineBackbone(
        backbone=encoder, decoder_in_channels=[8], encoder_hidden_dim=8, num_denoising=0,
        num_labels=13, hidden_dim=8, learn_initial_query=False, num_queries=8,
        anchor_image_size=(64, 64), feat_strides=[8], num_feature_levels=1, encoder_in_channels=[8],
        encode_proj_layers=[0], num_attention_heads=1, encoder_ffn_dim=8, num_encoder_layers=1,
        hidden_expansion=1.0, depth_multiplier=0.34, eval_idx=-1, num_decoder_layers=1,
        decoder_attention_heads=1, decoder_ffn_dim=8, decoder_n_points=[2], lqe_hidden_dim=8,
        num_lqe_layers=2, out_features=["stage2"], image_shape=(64, 64, 3),
    )
    model = keras_hub.models.DFineObjectDetector(
        backbone, 13, prediction_decoder=lambda boxes, *_, **__: boxes
    )
    train = pipeline.make_dataset(**boxes, box_format="rel_center_xywh", batch_size=1)
    image, objects = next(iter(train))
    perfect = dict(pred_boxes=objects["boxes"], logits=None)
    _, truth = next(iter(pipeline.make_dataset(**boxes, box_format="yxyx", batch_size=1)))
    np.testing.assert_allclose(model.decode_predictions(perfect, image), truth["boxes"], atol=1e-3)
    before = [weight.numpy() for weight in model.trainable_weights]
    model.compile(keras.optimizers.SGD(1e-3), run_eagerly=True)
    assert 0 < model.fit(train.take(1), verbose=0).history["loss"][0] < np.inf
    assert sum(not np.array_equal(*pair) for pair in zip(before, model.trainable_weights)) > 10
"""


@pytest.mark.newest
def test_keras_3_layers_and_keras_hubs_detectors_get_what_they_expect(tmp_path):
    export_detection(tmp_path)
    code = f"""
    import keras, keras_hub, numpy as np, pipeline, tensorflow as tf

    dataset, KEY = pipeline.make_dataset(layout="keras", shuffle=False), "labels"
    layer = keras.layers.Resizing(128, 128, bounding_box_format="yxyx")
    {DOUBLES_BOXES}
    encoder = keras_hub.models.ResNetBackbone(
        input_conv_filters=[64], input_conv_kernel_sizes=[3], stackwise_num_filters=[64, 8, 8],
        stackwise_num_blocks=[1] * 3, stackwise_num_strides=[1, 2, 2], block_type="basic_block",
    )
    backbone = keras_hub.models.RetinaNetBackbone(encoder, min_level=3, max_level=4, use_p5=True)
    model = keras_hub.models.RetinaNetObjectDetector(backbone, num_classes=13, preprocessor=None)
    model.compile(optimizer=keras.optimizers.SGD(1e-3), jit_compile=False)
    before = [weight.numpy() for weight in model.trainable_weights]
    # The first images have objects large enough to match an anchor.
    boxes = dict(layout="tuple", target="boxes", shuffle=False)
    assert model.bounding_box_format == "yxyx"
    history = model.fit(pipeline.make_dataset(**boxes, box_format="yxyx").take(1), verbose=0)
    assert 0 < history.history["loss"][0] < np.inf, history.history
    assert sum(not np.array_equal(*pair) for pair in zip(before, model.trainable_weights)) > 10
    {D_FINE}
    print("done")
    """
    assert run_standalone(code, tmp_path).splitlines()[-1] == "done"


@pytest.mark.keras_cv
def test_keras_cv_layers_accept_their_layout(tmp_path):
    export_detection(tmp_path)
    code = f"""
    import keras_cv, numpy as np, pipeline, tensorflow as tf

    dataset, KEY = pipeline.make_dataset(layout="keras_cv", shuffle=False), "classes"
    layer = keras_cv.layers.Resizing(128, 128, pad_to_aspect_ratio=True, bounding_box_format="yxyx")
    {DOUBLES_BOXES}
    print("done")
    """
    assert run_standalone(code, tmp_path).splitlines()[-1] == "done"


SAME_DRAWS = """
    import json, os
    os.environ["KERAS_BACKEND"] = BACKEND
    import contextlib, keras, numpy as np, pipeline, tensorflow as tf

    class Note(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            seen.append(logs["brightness"])

    def brightness(labels, outputs):
        return outputs[:, 0]

    seen, options = [], {"layout": "tuple"}
    on_tensorflow = BACKEND == "tensorflow"
    with tf.distribute.MirroredStrategy().scope() if on_tensorflow else contextlib.nullcontext():
        # Its first output stays the image's mean red, and its second one learns.
        image = keras.Input((4, 4, 3))
        means = keras.layers.GlobalAveragePooling2D()(image)
        learned = keras.layers.Dense(1, kernel_initializer="zeros")(means)
        model = keras.Model(image, keras.layers.Concatenate()([means[:, :1], learned]))
        model.compile("sgd", lambda _, outputs: (outputs[:, 1] - 1) ** 2, metrics=[brightness])
    train, fixed = pipeline.make_dataset(**options), pipeline.make_dataset(**options, epochs=5)
    fit = lambda data, **more: model.fit(
        data, callbacks=[Note(), pipeline.sync_epochs(data)], verbose=0, **more
    ).history
    history = fit(fixed, epochs=2, steps_per_epoch=pipeline.steps_per_epoch())
    fit(train, initial_epoch=2, epochs=5)
    reds = [np.mean(images[..., 0]) for images, _ in fixed]
    print(json.dumps([seen, np.reshape(reds, [5, -1]).mean(1).tolist(), history["loss"]]))
"""


@pytest.mark.newest
@pytest.mark.parametrize("backend", ["jax", "tensorflow"], ids=["jax", "strategy"])
def test_a_resumed_run_gets_the_draws_of_an_unbroken_one_everywhere(backend, tmp_path):
    if find_spec(backend) is None:
        pytest.skip(f"{backend} is not installed")
    data = ex.load([ex.Sample(photo(24, 24, n), label=n % 2) for n in range(4)])
    steps = [ex.Crop(4, 4), ex.Normalize(0, 1)]
    ex.export(ex.Pipeline(steps, batch_size=2), tmp_path / "pipeline.py", data)
    printed = run_standalone(SAME_DRAWS.replace(" BACKEND", f" {backend!r}"), tmp_path)
    seen, drawn, losses = json.loads(printed.splitlines()[-1])
    assert len({round(mean, 3) for mean in drawn}) == 5
    assert seen == pytest.approx(drawn, abs=1e-5)
    assert losses[-1] < losses[0]


@pytest.mark.newest
@pytest.mark.exhaustive(ci_cases=0)
def test_the_training_notebook_learns_and_predicts_on_new_photos(tmp_path):
    cells = list(run_notebook("train", tmp_path).values())
    printed = "".join(cell.get("stdout", "") for cell in cells)
    first, last = map(float, re.search(r"Loss went from (\S+) to (\S+)\.", printed).groups())
    assert last < 0.8 * first
    assert not any("training images" in cell.get("stderr", "") for cell in cells)
    answers = re.findall(r"((\w+)/\S+), (\d+)x(\d+): (\w+)", printed)
    for name, _, width, height, _ in answers:
        with Image.open(sample_data("imagenet") / "val" / name) as image:
            assert image.size == (int(width), int(height))
    assert sum(truth == guess for _, truth, *_, guess in answers) > len(answers) / 2
    assert "image/png" in cells[-1]
