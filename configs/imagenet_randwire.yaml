# RandWire-WS in the small regime, with the 250-epoch recipe of Xie et al.
base: parts/imagenet.yaml
model: {name: randwire, regime: small, graph: ws, label_smoothing: 0.1, num_classes: 1000}

optimizer: {name: sgd, lr: 0.1, momentum: 0.9, weight_decay: 5e-5, decay_norms: false}
schedule: {name: cosine, warmup: {length: 5 epochs}}
train: {length: 250 epochs}
