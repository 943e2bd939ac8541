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
from inception_input.containers.tfrecord import TFRecordShards
from inception_input.files.atomic import atomic_path
from tools.benchmarks import peers, recipes
from tools.benchmarks.steps import print_steps
from tools.benchmarks.turns import Result, Rival, take_turns
from tools.benchmarks.workspace import Workspace, our_batches

# The image size, whether it is training, and whether colours are distorted.
INCEPTIONS = {
    "inception": (299, True, True),
    "crop": (224, True, False),
    "eval": (299, False, False),
}
WORK = (*INCEPTIONS, *recipes.WORK)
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
        is_inceptions = work in INCEPTIONS
        rivals = (
            _inceptions_rivals(workspace, own, *INCEPTIONS[work])
            if is_inceptions
            else _pytorchs_rivals(workspace, own, work)
        )
        results = charts[work] = take_turns(rivals, workspace.rounds)
        for name, result in results.items():
            ratios = [
                f"{results[ours].times(result):.2f} for {ours}" for ours in own if name not in own
            ]
            print(
                f"  {name:26}{result.speed:7,.0f} images/s   "
                f"{'times that: ' * bool(ratios)}{'; '.join(ratios)}"
            )
        _print_bars(results)
        if is_inceptions:
            print_steps(workspace, *INCEPTIONS[work])
    if options.chart:
        _draw_chart(charts, options.chart)


def _installed(*modules: str) -> bool:
    try:
        return all(map(importlib.util.find_spec, modules))
    except ModuleNotFoundError:
        return False


def _pytorchs_rivals(workspace: Workspace, own: dict[str, str], work: str) -> dict[str, Rival]:
    if not _installed("torchvision", "timm"):
        raise ii.ConfigError(f"--work={work} needs PyTorch: run pip install torchvision timm")
    rivals: dict[str, Rival] = {
        name: partial(recipes.our_loader, work, folder, **workspace.selection)
        for name, folder in own.items()
    }
    theirs = partial(recipes.pytorchs_loader, work, str(workspace.class_folders))
    if work != "deit":  # timm's RandAugment takes only Pillow's images.
        rivals["PyTorch on tensors"] = partial(theirs, on_tensors=True)
    return rivals | {"PyTorch": partial(theirs, on_tensors=False)}


def _inceptions_rivals(
    workspace: Workspace, own: dict[str, str], size: int, training: bool, color: bool
) -> dict[str, Rival]:
    settings = {
        **workspace.selection,
        "image_size": size,
        "resize_method": "bilinear",
        "color_distortion": "inception" if color else "none",
    }
    rivals: dict[str, Rival] = {
        name: partial(our_batches, training, data_dir=folder, **settings)
        for name, folder in own.items()
    }

    dataset = open_dataset(ii.load_config(data_dir=own[_OURS], **workspace.selection), "train")
    if dataset.kind != "tfrecord":  # The others read a copy of the first photos as TFRecords.
        dataset = open_dataset(ii.load_config(data_dir=workspace.plain), "train")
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
    """To the last rival."""
    *_, baseline = results.values()
    return {name: result.times(baseline) for name, result in results.items()}


def _print_bars(results: dict[str, Result]) -> None:
    print()
    for name, ratio in _ratios(results).items():
        print(f"  {name:26}{'#' * round(4 * ratio)} {ratio:.1f} x {list(results)[-1]}")


def _draw_chart(charts: dict[str, dict[str, Result]], path: Path) -> None:
    if not _installed("matplotlib"):
        raise ii.ConfigError("--chart needs Matplotlib: run pip install '.[benchmark]'")
    from matplotlib.figure import Figure

    across = len(charts) if len(charts) < 4 else 2
    down = -(-len(charts) // across)
    figure = Figure((4.4 * across, 2.2 * down), layout="constrained")
    for number, (work, results) in enumerate(charts.items(), 1):
        panel = figure.add_subplot(down, across, number)
        ratios = dict(reversed(_ratios(results).items()))
        colors = ["#1565c0" if name.startswith(_OURS) else "#b0bec5" for name in ratios]
        panel.bar_label(
            panel.barh(list(ratios), list(ratios.values()), color=colors), fmt="%.1f", padding=3
        )
        panel.set(title=work, xlabel=f"speed, times {list(results)[-1]}'s")
        panel.margins(x=0.15)
        panel.spines[["top", "right"]].set_visible(False)
    with atomic_path(path) as partial_path:
        figure.savefig(partial_path, dpi=110)
