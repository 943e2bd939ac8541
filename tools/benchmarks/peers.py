"""Other pipelines, each as fast as we could make it. None does more work than ours."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from inception_input.machine import usable_cores

BATCH, SHUFFLE = 32, 128


@dataclass(frozen=True)
class Task:
    shards: list[str]
    image_key: str
    size: int
    training: bool
    color: bool


def _encoded(tf: Any, record: Any, task: Task) -> Any:
    spec = {task.image_key: tf.io.FixedLenFeature((), tf.string)}
    return tf.io.parse_single_example(record, spec)[task.image_key]


def _window(tf: Any, shape: Any, task: Task) -> Any:
    if not task.training:
        return tf.concat([shape[:2] // 16, shape[:2] - shape[:2] // 16 * 2], 0)
    start, size, _ = tf.image.sample_distorted_bounding_box(shape, [[[0.0, 0.0, 1.0, 1.0]]])
    return tf.stack([start[0], start[1], size[0], size[1]])


def _distort(tf: Any, crop: Any, task: Task) -> Any:
    image = tf.reshape(tf.image.resize(crop, (task.size, task.size)), (task.size, task.size, 3))
    image = tf.image.random_flip_left_right(image) if task.training else image
    if not task.color:
        return image / 127.5 - 1
    image = tf.image.random_saturation(tf.image.random_brightness(image, 32.0), 0.5, 1.5)
    image = tf.image.random_contrast(tf.image.random_hue(image, 0.2), 0.5, 1.5)
    return tf.clip_by_value(image / 127.5 - 1, -1, 1)


def tf_data(task: Task) -> Iterator[int]:
    """It decodes only the crop, is autotuned, and gives up repeatable order."""
    import tensorflow as tf

    def load(record: Any) -> Any:
        jpeg = _encoded(tf, record, task)
        window = _window(tf, tf.image.extract_jpeg_shape(jpeg), task)
        return _distort(tf, tf.image.decode_and_crop_jpeg(jpeg, window, channels=3), task)

    records = tf.data.TFRecordDataset(task.shards, num_parallel_reads=min(4, len(task.shards)))
    images = records.repeat().shuffle(SHUFFLE).map(load, tf.data.AUTOTUNE, deterministic=False)
    return (BATCH for _ in images.batch(BATCH, drop_remainder=True).prefetch(tf.data.AUTOTUNE))


def tf1_queues(task: Task) -> Iterator[int]:
    """The original's graph, but converting only the crop to floats."""
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default():
        names = tf.train.string_input_producer(task.shards)
        shuffled = tf.RandomShuffleQueue(SHUFFLE + 3 * BATCH, SHUFFLE, tf.string, shapes=())
        readers = [shuffled.enqueue(tf.TFRecordReader().read(names).value) for _ in range(4)]
        tf.train.add_queue_runner(tf.train.QueueRunner(shuffled, readers))

        def load() -> list[Any]:
            image = tf.image.decode_jpeg(_encoded(tf, shuffled.dequeue(), task), channels=3)
            window = _window(tf, tf.shape(image), task)
            return [
                _distort(
                    tf,
                    tf.slice(image, tf.pad(window[:2], [[0, 1]]), tf.concat([window[2:], [3]], 0)),
                    task,
                )
            ]

        batch = tf.train.batch_join(
            [load() for _ in range(max(4, usable_cores()))], BATCH, 2 * BATCH
        )
        session = tf.Session()
        tf.train.start_queue_runners(session)
    return (len(session.run(batch)) for _ in itertools.count())


def opencv(task: Task, photos: list[bytes]) -> Iterator[int]:
    """Threads over simplejpeg and OpenCV, on JPEGs in memory: no reading, checksum or parsing."""
    import cv2
    import simplejpeg

    from inception_input import load_config
    from inception_input.assembly import make_recipe
    from inception_input.engine.batch import RecyclingAllocator
    from inception_input.queues.prefetch import Prefetcher
    from inception_input.transforms.inception import COLOR_ORDERS
    from inception_input.transforms.recipe import first_crop, is_mirrored

    cv2.setNumThreads(1)
    recipe, allocate = (
        make_recipe(load_config(), task.training),
        RecyclingAllocator(2 * usable_cores()),
    )

    def fill(number: int) -> int:
        for row, out in enumerate(allocate((BATCH, task.size, task.size, 3), np.float32)):
            pixels = simplejpeg.decode_jpeg(random.choice(photos), fastdct=True, strict=False)
            drawn = recipe.draw((0, number, row), pixels.shape[0], pixels.shape[1], [])
            y, x, height, width = first_crop(drawn)
            image = cv2.resize(pixels[y : y + height, x : x + width], out.shape[:2])
            image = cv2.flip(image, 1) if is_mirrored(drawn) else image
            if not task.color:
                cv2.addWeighted(image, 1 / 127.5, image, 0, -1, out, cv2.CV_32F)
                continue
            brightness, saturation, hue, contrast = (
                dict(drawn)[name][0] for name in COLOR_ORDERS["inception"][0]
            )
            image = cv2.addWeighted(image, 1 / 255, image, 0, brightness, dtype=cv2.CV_32F)
            turn = np.array([[1, 0, 0, 360 * (1 + hue)], [0, saturation, 0, 0], [0, 0, 1, 0]])
            image = cv2.cvtColor(
                cv2.transform(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), turn), cv2.COLOR_HSV2RGB
            )
            shift = 2 * (1 - contrast) * np.array(cv2.mean(image)[:3]) - 1
            cv2.transform(image, np.column_stack([2 * contrast * np.eye(3), shift]), out).clip(
                -1, 1, out
            )
        return BATCH

    return Prefetcher(itertools.count(), fill, usable_cores())


def dali(task: Task, index_files: list[Path]) -> Iterator[int]:
    """NVIDIA DALI's CPU operators. Its colour step is a single matrix."""
    from nvidia import dali
    from nvidia.dali import fn, tfrecord

    pipeline = dali.Pipeline(BATCH, usable_cores(), device_id=None)
    with pipeline:
        feature = {task.image_key: tfrecord.FixedLenFeature((), tfrecord.string, "")}
        indexes = list(map(str, index_files))
        records = fn.readers.tfrecord(
            path=task.shards,
            index_path=indexes,
            features=feature,
            random_shuffle=True,
            initial_fill=SHUFFLE,
        )
        jpeg = records[task.image_key]
        if task.training:  # This range gives about the mean area of Inception's crops, or less.
            crop = fn.decoders.image_random_crop(jpeg, random_area=(0.1, 0.7), use_fast_idct=True)
        else:
            crop = fn.decoders.image_slice(
                jpeg, rel_start=(1 / 16, 1 / 16), rel_end=(15 / 16, 15 / 16), use_fast_idct=True
            )
        image = fn.resize(crop, size=(task.size, task.size), antialias=False)
        if task.color:
            factors = {
                name: fn.random.uniform(range=(0.5, 1.5))
                for name in ("brightness", "contrast", "saturation")
            }
            image = fn.color_twist(image, hue=fn.random.uniform(range=(-72, 72)), **factors)
        mirror = fn.random.coin_flip(probability=0.5 * task.training)
        pipeline.set_outputs(
            fn.crop_mirror_normalize(
                image, mean=127.5, std=127.5, mirror=mirror, output_layout="HWC"
            )
        )
    pipeline.build()
    return (len(pipeline.run()[0]) for _ in itertools.count())
