train: images/train
val: images/val
nc: 2
names:
  0: ant
  1: bee
