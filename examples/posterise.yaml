title: Does posterising help at a new hospital?
datasets: [sim-hospitals]
seeds: 3
steps: 200
lr: 3e-3
methods:
  erm:
  stain_jitter:
  posterise: {augmentation: "posterise.py:Posterise", bits: 3}
  smoothed: {objective: "posterise.py:Smoothed"}
  both: {compose: [stain_jitter, posterise]}
