# Your own camera-trap images: tdlib replicate camera-traps --data survey.csv
title: Which method should label your next camera's images?
seeds: 3
pretrained: true
probe: true
with_probe:
  model: vit_small_patch14_dinov2.lvd142m
  size: 336x252
  views: 1
  steps: 300
  batch_size: 64
  optimizer: adam
  lr: 3e-3
  schedule: cosine
  evaluations: 1
  select: last
  search: {weight_decay: [0.03, 0.3]}
# With --set probe=false, a small network is fine-tuned instead:
model: resnet18.a1_in1k
size: 160x112
epochs: 10
batch_size: 24
optimizer: adamw
lr: 1e-3
weight_decay: 0.01
schedule: one_cycle
datasets: [camera-traps]
methods:
  erm:
  copy_paste_same_y: {optional: true}
  randaugment:
  crop: {optional: true}
  crop_and_frame: {optional: true}
