title: A study in format 1
datasets: [sim-hospitals]
methods: {stain_jitter: {sigma: 0.05}}
seeds: 1
steps: 1
size: 24
precision: float32
