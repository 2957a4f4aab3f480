train: images
names: [ant, bee]
