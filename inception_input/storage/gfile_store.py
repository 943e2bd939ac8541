"""The schemes that only tf.io.gfile serves. Using one of them imports TensorFlow."""

import functools

from inception_input.storage.store import Entry, OpenFiles, describe_each


class GFileStore:
    """A Store on tf.io.gfile. Making one raises ImportError if TensorFlow is not installed."""

    def __init__(self) -> None:
        import tensorflow as tf

        self._gfile, self._errors = tf.io.gfile, tf.errors

    def serves(self, scheme: str) -> bool:
        """Whether TensorFlow, or a plugin that has been imported, has such a file system."""
        return scheme in self._gfile.get_registered_schemes()

    def list_folder(self, folder: str) -> dict[str, Entry]:
        try:
            names = [name.rstrip("/") for name in self._gfile.listdir(folder)]
        except self._errors.NotFoundError:
            self.describe(folder)  # listdir says "not found" after any failure. This tells which.
            return {}
        return describe_each(names, lambda name: self.describe(f"{folder}/{name}"))

    def describe(self, path: str) -> Entry:
        try:
            status = self._gfile.stat(path)
        except self._errors.NotFoundError:
            raise FileNotFoundError(path) from None
        return Entry(status.is_directory, status.length, str(status.mtime_nsec))

    def read(self, path: str, offset: int, size: int, handles: OpenFiles) -> bytes:
        try:
            return handles.read(functools.partial(self._gfile.GFile, path, "rb"), offset, size)
        except self._errors.NotFoundError:
            raise FileNotFoundError(path) from None
