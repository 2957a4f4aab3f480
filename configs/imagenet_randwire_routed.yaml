# RandWire with routing by attention, with AttentiveNet's recipe of restarts after 4, 12, 28, 60 and 124 epochs.
base: parts/imagenet.yaml
model: {name: randwire, routed: true, label_smoothing: 0.1, num_classes: 1000}

optimizer: {name: sgd, lr: 0.1, momentum: 0.9, weight_decay: 5e-5}
schedule: {name: cosine_restarts, period: 4 epochs, growth: 2, min_lr: 1e-5}
train: {length: 252 epochs}
