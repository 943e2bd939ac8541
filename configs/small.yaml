# A general recipe for small photo sets, on a CPU: a three-block Inception network at 64 pixels.
#   python -m inception_input.train --config=small --data_dir=SHARDS --train_dir=RUN
config_version: 2

order:
  batch_size: 32
  min_after_dequeue: 2048

image:
  image_size: 64
  area_range: [0.6, 1.0]
  resize_method: area  # It averages, so large photos do not alias.
  resize_grid: tf2
  color_distortion: fast

model:
  model: small

optimization:
  optimizer: adam
  initial_learning_rate: 0.004
  learning_rate_schedule: cosine
  warmup_steps: 30
  moving_average_decay: 0.98

training:
  train_dir: runs/small
  max_steps: 1200
  log_every_steps: 50
  checkpoint_every_steps: 200
  eval_every_steps: 400
