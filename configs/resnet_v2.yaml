# The input side of torchvision's second ResNet-50 recipe, which made its IMAGENET1K_V2 weights
# (references/classification in the repository pytorch/vision). The original also repeats each image
# with new distortions. To do that too, set repeats to 4.
# It sets the input alone. The model and the optimizer are yours to set, and no accuracy is claimed.
config_version: 2

image:
  transform:
    - RandomResizedCrop: {size: 176}
    - RandomHorizontalFlip
    - TrivialAugmentWide: {interpolation: bilinear}
    - Normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
    - RandomErasing: {p: 0.1}
  eval_transform:
    - Resize: {size: 232}
    - CenterCrop: {size: 224}
    - Normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  mixup_alpha: 0.2
  cutmix_alpha: 1.0
