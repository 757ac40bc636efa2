# Your own camera-trap images: tdlib replicate camera-traps --data survey.csv
title: Does Copy-Paste help at your next camera?
seeds: 3
model: resnet18.a1_in1k
pretrained: true
size: 160x112
epochs: 10
batch_size: 24
optimizer: adamw
lr: 1e-3
weight_decay: 0.01
schedule: one_cycle
datasets: [camera-traps]
methods: [erm, copy_paste_same_y, randaugment, crop]
