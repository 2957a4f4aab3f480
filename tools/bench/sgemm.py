"""Prints the most operations a second that a large float32 matrix product reaches on that many threads."""

import sys
import timeit

import torch

SIDE = 2048

if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[1]))
    a, b, c = torch.randn(3, SIDE, SIDE)
    print(2 * SIDE**3 / min(timeit.repeat(lambda: torch.mm(a, b, out=c), number=1, repeat=10)))
