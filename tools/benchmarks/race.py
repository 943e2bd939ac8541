"""Races inception-input against the other pipelines that are installed."""

import importlib.util
import itertools
from functools import partial
from pathlib import Path

import inception_input as ii
from inception_input.assembly import open_dataset
from inception_input.containers.example import parse_example
from inception_input.containers.parsing import IMAGE_KEYS
from inception_input.containers.shards import Shards
from inception_input.containers.tfrecord.shards import TFRecordShards
from inception_input.files.atomic import atomic_path
from tools.benchmarks import peers
from tools.benchmarks.steps import print_steps
from tools.benchmarks.turns import Result, Rival, take_turns
from tools.benchmarks.workspace import Workspace, our_batches

# The image size, whether it is training, and whether colours are distorted.
WORK = {"inception": (299, True, True), "crop": (224, True, False), "eval": (299, False, False)}
_OURS = "inception-input"


def run(workspace: Workspace) -> None:
    options = workspace.options
    own = (
        {_OURS: options.data_dir}
        if options.data_dir
        else {f"{_OURS}, indexed": workspace.indexed, _OURS: workspace.plain}
    )
    charts = {}
    for work in options.work:
        print(f"\n{work}")
        results = charts[work] = take_turns(_rivals(workspace, own, *WORK[work]), workspace.rounds)
        for name, result in results.items():
            ratios = [
                f"{results[ours].times(result):.2f} for {ours}" for ours in own if name not in own
            ]
            print(
                f"  {name:26}{result.speed:7,.0f} images/s   "
                f"{'times that: ' * bool(ratios)}{'; '.join(ratios)}"
            )
        _print_bars(results)
        print_steps(workspace, *WORK[work])
    if options.chart:
        _draw_chart(charts, options.chart)


def _installed(*modules: str) -> bool:
    try:
        return all(map(importlib.util.find_spec, modules))
    except ModuleNotFoundError:
        return False


def _rivals(
    workspace: Workspace, own: dict[str, str], size: int, training: bool, color: bool
) -> dict[str, Rival]:
    pattern = workspace.options.file_pattern if workspace.options.data_dir else "train-*"
    settings = {
        "file_pattern": pattern,
        "image_size": size,
        "resize_method": "bilinear",
        "color_distortion": "inception" if color else "none",
    }
    rivals: dict[str, Rival] = {
        name: partial(our_batches, training, data_dir=folder, **settings)
        for name, folder in own.items()
    }

    config = ii.load_config(data_dir=own[_OURS], file_pattern=pattern)
    dataset = open_dataset(config, "train")
    features = parse_example(
        next(itertools.chain(*map(dataset.shards.records, range(len(dataset.shards))))).payload
    )
    key = next((key for key in IMAGE_KEYS if key in features), "image/encoded")
    task = peers.Task([shard.path for shard in dataset.shards.files], key, size, training, color)
    if _installed("cv2", "simplejpeg"):
        rivals["OpenCV threads"] = partial(peers.opencv, task, workspace.photos)
    if _installed("nvidia.dali"):
        rivals["DALI on the CPU"] = partial(
            peers.dali, task, _write_dali_indexes(workspace, dataset.shards)
        )
    return rivals | {
        "TensorFlow 1 queues": partial(peers.tf1_queues, task),
        "tf.data": partial(peers.tf_data, task),
    }


def _write_dali_indexes(workspace: Workspace, shards: Shards) -> list[Path]:
    assert isinstance(shards, TFRecordShards)
    paths = [workspace.folder / f"dali{number}" for number in range(len(shards))]
    for path, layout in zip(paths, shards.layouts(), strict=True):
        path.write_text(
            "".join(
                f"{start} {stop - start}\n" for start, stop in itertools.pairwise(layout.offsets)
            )
        )
    return paths


def _ratios(results: dict[str, Result]) -> dict[str, float]:
    return {name: result.times(results["tf.data"]) for name, result in results.items()}


def _print_bars(results: dict[str, Result]) -> None:
    print()
    for name, ratio in _ratios(results).items():
        print(f"  {name:26}{'#' * round(8 * ratio)} {ratio:.1f} x tf.data")


def _draw_chart(charts: dict[str, dict[str, Result]], path: Path) -> None:
    if not _installed("matplotlib"):
        raise ii.ConfigError("--chart needs Matplotlib: run pip install '.[benchmark]'")
    from matplotlib.figure import Figure

    figure = Figure((2 + 2.7 * len(charts), 2.7), layout="constrained")
    panels = figure.subplots(1, len(charts), sharex=True, sharey=True, squeeze=False)[0]
    for panel, (work, results) in zip(panels, charts.items(), strict=True):
        ratios = dict(reversed(_ratios(results).items()))
        colors = ["#1565c0" if name.startswith(_OURS) else "#b0bec5" for name in ratios]
        panel.bar_label(
            panel.barh(list(ratios), list(ratios.values()), color=colors), fmt="%.1f", padding=3
        )
        panel.set(title=work, xlabel="speed, times tf.data's")
        panel.margins(x=0.15)
        panel.spines[["top", "right"]].set_visible(False)
    with atomic_path(path) as partial_path:
        figure.savefig(partial_path, dpi=110)
