# Your own tissue patches: tdlib replicate histology --data patches.csv
title: Does stain jitter help at your next hospital?
seeds: 3
steps: 800
batch_size: 32
lr: 1e-3
datasets: [histology]
methods: [erm, stain_jitter, randaugment, mixup]
