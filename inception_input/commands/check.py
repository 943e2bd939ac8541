"""Verifies every checksum, image, label and box, and describes the data.

  inception-input check photos

It checks the subsets train and validation or, where there are none, those that there are.
The exit status is 1 if anything is damaged.
"""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass

from inception_input.assembly import open_dataset
from inception_input.commands.flags import config_flags, parse_flags
from inception_input.config import Config, load_config
from inception_input.discovery.source import FOLDER, Source
from inception_input.discovery.splits import VALIDATION
from inception_input.discovery.survey import Survey
from inception_input.errors import printable
from inception_input.inspection.checking import check_subset, format_report
from inception_input.schema import Settings, setting, settings_of

REPORT_VERSION = 1
_FLAGS = config_flags(
    [
        "data",
        "faults",
        "num_readers",
        "num_preprocess_threads",
        "max_buffer_bytes",
        "disk_cache_bytes",
    ],
    without=["features", "validation_fraction"],
)
_COMMON = ("json", "subset", "file_pattern", "labels_file", "unlabelled", "config")


@dataclass(frozen=True, kw_only=True)
class _Options(Settings):
    json: bool = setting(False, "Print the report as JSON.")


def main(argv: Sequence[str]) -> int:
    """Runs the command, and returns its exit status."""
    flags = [*settings_of(_Options).values(), *_FLAGS]
    given = parse_flags(argv, flags, __doc__, _COMMON)
    as_json = given.pop("json", False)
    config = load_config(given.pop("config", None), **given)
    datasets, reports = {}, {}
    for source, own in (config.sources() or {"": config}).items():
        for subset, dataset in _find_subsets(own, only_one="subset" in given).items():
            title = f"{source}/{subset}" if source else subset
            datasets[title], reports[title] = dataset, check_subset(own, dataset)
    damaged = sum(len(report["damage"]) for report in reports.values())
    if as_json:
        print(
            json.dumps({"version": REPORT_VERSION, "ok": not damaged, "subsets": reports}, indent=1)
        )
    else:
        for subset, report in reports.items():
            if datasets[subset].report:
                print(printable(datasets[subset].report))
            print(format_report(subset, report))
        cure = "Write those shards again, or skip the records with max_bad_records."
        print(f"Found {damaged:,} cases of damage. {cure}" if damaged else "No damage found.")
    return 1 if damaged else 0


def _find_subsets(config: Config, only_one: bool) -> dict[str, Source]:
    survey = Survey(config)
    if survey.finder.kind != FOLDER:  # Lost records are then reported as damage.
        config = dataclasses.replace(config, max_bad_records=2**62)
        survey = Survey(config)
    others = [name for name in survey.finder.subsets() if survey.has(name)]
    usual = [name for name in dict.fromkeys([config.subset, VALIDATION]) if name in others]
    config = dataclasses.replace(config, validation_fraction=0)
    subsets = [config.subset] if only_one else usual or others or [config.subset]
    return {subset: open_dataset(config, subset) for subset in subsets}
