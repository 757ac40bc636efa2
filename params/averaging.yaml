title: Does averaging the weights beat Copy-Paste?
about: >-
  Same Y with and without the mean of the weights over the run's second half, beside ERM with and without it. The
  settings are those of real-cameras.
seeds: 3
folds: 3
model: resnet18.a1_in1k
pretrained: true
frozen: 0.5
size: 112x80
epochs: 6
batch_size: 24
optimizer: adamw
lr: 1e-3
weight_decay: 0.01
schedule: one_cycle
datasets: [cct-night]
methods:
  erm: &both
    variants: {default: {}, averaged: {average: true}}
  copy_paste_same_y: *both
