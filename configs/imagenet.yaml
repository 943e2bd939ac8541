# The original Inception v3 recipe for ImageNet.
#   python -m inception_input.train --config=imagenet --data_dir=SHARDS --train_dir=RUN
config_version: 2

data:
  num_classes: 1001  # Labels count from 1; output 0 is unused.

order:
  batch_size: 32
  shuffle: queue
  min_after_dequeue: 16384

image:
  image_size: 299
  area_range: [0.05, 1.0]
  aspect_ratio_range: [0.75, 1.33]
  min_object_covered: 0.1
  central_fraction: 0.875
  flip: true
  resize_method: random
  resize_grid: tf1
  color_distortion: inception

model:
  model: inception_v3
  dropout_rate: 0.2
  aux_loss_weight: 0.4
  label_smoothing: 0.1
  weight_decay: 4.0e-5

optimization:
  optimizer: rmsprop
  momentum: 0.9
  rmsprop_decay: 0.9
  rmsprop_epsilon: 1.0
  initial_learning_rate: 0.1
  learning_rate_schedule: staircase
  num_epochs_per_decay: 30
  learning_rate_decay_factor: 0.16
  moving_average_decay: 0.9999

training:
  train_dir: runs/imagenet
  max_steps: 10000000
