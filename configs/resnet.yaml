# The input side of torchvision's first ResNet recipe, which made its IMAGENET1K_V1 weights. It is
# the default of references/classification in the repository pytorch/vision.
# It sets the input alone. The model and the optimizer are yours to set, and no accuracy is claimed.
config_version: 2

image:
  transform:
    - RandomResizedCrop: {size: 224}
    - RandomHorizontalFlip
    - Normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  eval_transform:
    - Resize: {size: 256}
    - CenterCrop: {size: 224}
    - Normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
