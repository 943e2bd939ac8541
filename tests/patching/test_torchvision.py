"""patch() against the installed torchvision."""

import io

import pytest
from PIL import Image

from inception_input import patch
from tests.patching.random_programs import Program, observe
from tests.support import encode, photo, python

pytestmark = pytest.mark.slow
JPEG = encode(photo(150, 200))


def facts(value):
    import torch

    if isinstance(value, torch.Tensor):
        layout = value.dtype, value.shape, value.stride(), value.requires_grad
        return type(value), layout, observe(value.detach().double().numpy())
    if isinstance(value, Image.Image):
        return observe([value, value.tobytes()])
    if isinstance(value, dict):
        return {key: facts(item) for key, item in value.items()}
    return (type(value), [*map(facts, value)]) if isinstance(value, list | tuple) else value


def random_steps(program, image):
    import torch
    from torchvision import transforms as v1
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    rng, pick = program.rng, program.pick
    T = pick(v1, v2)
    steps = [
        *(T.RandomResizedCrop(50), T.Resize(70), T.CenterCrop(64), T.RandomHorizontalFlip()),
        *(T.ColorJitter(0.4, 0.4, 0.4, 0.5), T.Grayscale(pick(1, 3)), T.Pad(3, pick(0, (1, 2, 3)))),
        *(T.RandomCrop(40, 4, True), T.RandAugment(), T.TrivialAugmentWide(), T.GaussianBlur(3)),
        *(v2.RandomPhotometricDistort(), v2.RandomZoomOut({Image.Image: 9, "others": 0})),
    ]
    dtype = program.usually(torch.float32, torch.float16, torch.uint8)
    by_type = {tv_tensors.Image: dtype, tv_tensors.Mask: torch.int64, "others": None}
    to_tensor = pick(
        [],
        [T.ToTensor()],
        [v1.ToTensor()],
        [T.PILToTensor(), T.ConvertImageDtype(dtype)],
        [v2.ToImage(), v2.ToDtype(pick(dtype, by_type), scale=program.usually(True, False))],
    )
    mean = program.usually([0.485, 0.456, 0.406], [0.5], [1, 2], torch.tensor([0.1, 0.2, 0.3]))
    std = program.usually([0.229, 0.224, 0.225], [0.5], [0, 1, 1], [rng.uniform(0.1, 90)] * 3)
    last = [T.Normalize(mean, std, pick(False, True)), T.RandomErasing()][: rng.randrange(3)]
    compose = T.Compose(
        [T.RandomVerticalFlip(), *rng.sample(steps, rng.randrange(4)), *to_tensor, *last]
    )
    mask = tv_tensors.Mask(torch.ones(image.size[::-1], dtype=torch.uint8))
    inputs = pick(
        [image],
        [image],
        [image, mask],
        [{"a": image, "b": [image, 3]}],
        [torch.ones(3, 9, 9), image],
    )
    torch.manual_seed(rng.randrange(99))
    result = compose(*(inputs if T is v2 else [image]))
    return result if isinstance(result, Image.Image) else (facts(result), torch.rand(()).item())


CALLS = {"torchvision": random_steps}


def test_random_transforms_observe_no_change(tmp_path, caplog):
    pytest.importorskip("torchvision.transforms.v2")
    calls = [*CALLS.items()] * 40
    expected = [Program(seed, tmp_path).run(calls) for seed in range(250)]
    patch()
    assert not caplog.messages
    for seed, lines in enumerate(expected):
        assert Program(seed, tmp_path).run(calls) == lines, f"seed {seed}"


def test_a_hook_on_a_fused_step_still_runs():
    T = pytest.importorskip("torchvision.transforms")
    steps, seen = T.Compose([T.ToTensor(), T.Normalize([0.5], [0.5])]), []
    patch()
    steps(Image.open(io.BytesIO(JPEG)))
    steps.transforms[1].register_forward_hook(lambda *_: seen.append("hook"))
    steps(Image.open(io.BytesIO(JPEG)))
    assert seen == ["hook"]


def test_the_default_type_is_followed():
    T, torch = pytest.importorskip("torchvision.transforms"), pytest.importorskip("torch")
    patch()
    torch.set_default_dtype(torch.float64)
    try:
        assert T.Compose([T.ToTensor()])(Image.open(io.BytesIO(JPEG))).dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_torchvision_is_patched_when_it_is_imported_and_can_still_be_scripted():
    pytest.importorskip("torchvision")
    code = """if True:
        import inception_input
        inception_input.patch()
        import torch
        from torchvision.transforms import ColorJitter, Grayscale, functional, v2
        assert functional.to_tensor.__wrapped__ and v2.Compose.forward.__wrapped__
        steps = torch.jit.script(torch.nn.Sequential(ColorJitter(hue=0.1), Grayscale(3)))
        assert steps(torch.rand(3, 5, 5)).shape == (3, 5, 5)
    """
    python(code)
