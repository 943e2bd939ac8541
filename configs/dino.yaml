# The input side of DINO (Caron et al., 2021), from the repository facebookresearch/dino: two large
# views and eight small ones, which arrive as batch.views. It is for a training loop of your own,
# since this project's trainer is a classifier. No accuracy is claimed.
config_version: 2

image:
  transform:
    - Views:
        - - &large
            RandomResizedCrop: {size: 224, scale: [0.4, 1.0], interpolation: bicubic}
          - &flip_and_color
            - RandomHorizontalFlip
            - RandomApply:
                p: 0.8
                transforms:
                  - ColorJitter: {brightness: 0.4, contrast: 0.4, saturation: 0.2, hue: 0.1}
            - RandomGrayscale: {p: 0.2}
          - PillowGaussianBlur
        - - *large
          - *flip_and_color
          - RandomApply: {p: 0.1, transforms: [PillowGaussianBlur]}
          - RandomSolarize: {threshold: 128, p: 0.2}
        - &small_view
          - RandomResizedCrop: {size: 96, scale: [0.05, 0.4], interpolation: bicubic}
          - *flip_and_color
          - RandomApply: {p: 0.5, transforms: [PillowGaussianBlur]}
        - *small_view
        - *small_view
        - *small_view
        - *small_view
        - *small_view
        - *small_view
        - *small_view
    - Normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  eval_transform:
    - Resize: {size: 256, interpolation: bicubic}
    - CenterCrop: {size: 224}
    - Normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
