"""Where preprocessing runs."""

from inception_input.config import Config
from inception_input.engine.backend import Backend, ThreadBackend
from inception_input.engine.ray.workers import RayBackend


def choose_backend(config: Config) -> Backend:
    if config.ray_address is None:
        return ThreadBackend(config.num_preprocess_threads)
    return RayBackend(config.ray_address, config.ray_timeout_s, config.ray_max_in_flight)
