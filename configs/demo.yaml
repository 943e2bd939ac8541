# A minute of training on the shapes that `make demo` draws. Crops stay around the boxes.
#   python -m inception_input.train --config=demo --data_dir=SHARDS
config_version: 2

order:
  batch_size: 32
  min_after_dequeue: 1024

image:
  image_size: 48
  area_range: [0.4, 1.0]
  min_object_covered: 0.9

model:
  model: small

optimization:
  optimizer: adam
  initial_learning_rate: 0.004
  learning_rate_schedule: cosine
  warmup_steps: 20
  moving_average_decay: 0.95

training:
  train_dir: runs/demo
  max_steps: 500
  log_every_steps: 50
  eval_every_steps: 250
