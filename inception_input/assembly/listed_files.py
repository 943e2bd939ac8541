"""A data set of image files that someone else has listed and labelled."""

from inception_input.assembly.datasets import buffer_bytes, feature_names
from inception_input.config import Config
from inception_input.containers.dataset import Dataset
from inception_input.containers.folder import FolderShards
from inception_input.containers.folder_layout import Layout
from inception_input.containers.parsing import Parser
from inception_input.containers.shards import ReadOptions
from inception_input.storage.reads import Watcher
from inception_input.storage.stalls import Patience


def open_listed_files(config: Config, layout: Layout) -> Dataset:
    given = {name: getattr(config, name) for name in ReadOptions._fields}
    given |= {"max_buffer_bytes": buffer_bytes(config), "features": feature_names(config)}
    watcher = Watcher(Patience(config.read_retries, config.stall_warning_s, config.stall_timeout_s))
    shards = watcher.run(lambda reads: FolderShards(layout, watcher, ReadOptions(**given), reads))
    parser = Parser(("image/encoded",), () if config.unlabelled else ("label",))
    return Dataset("folder", shards, parser)
