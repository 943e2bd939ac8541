# The input side of DeiT (Touvron et al., 2021), from the repository facebookresearch/deit. The
# original also repeats each image with new distortions. To do that too, set repeats to 3.
# It sets the input alone. The model and the optimizer are yours to set, and no accuracy is claimed.
config_version: 2

image:
  transform:
    - RandomResizedCrop: {size: 224, interpolation: bicubic}
    - RandomHorizontalFlip
    - TimmAugment: {policy: rand-m9-mstd0.5-inc1, interpolation: bicubic}
    - Normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
    - RandomErasing:
        {p: 0.25, scale: [0.02, 0.3333333333333333], ratio: [0.3, 3.333333333333], value: random}
  eval_transform:
    - Resize: {size: 256, interpolation: bicubic}
    - CenterCrop: {size: 224}
    - Normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  mixup_alpha: 0.8
  cutmix_alpha: 1.0
