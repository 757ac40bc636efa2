# Your own images of any kind: tdlib replicate images --data photos.csv
title: Which method should label your next images?
seeds: 3
probe: true
with_probe:
  model: vit_small_patch14_dinov2.lvd142m
  pretrained: true
  size: 98
  views: 1
  steps: 300
  batch_size: 64
  lr: 3e-3
  evaluations: 1
  select: last
  search: {weight_decay: [0.03, 0.3]}
# With --set probe=false, a small network is trained from scratch instead:
steps: 800
batch_size: 32
lr: 1e-3
datasets: [images]
methods: [erm, colour_jitter, randaugment, mixup]
