"""Training speed of the enhanced AlexNet at laptop scale, beside the same network of torch's own layers.

python benchmarks/alexnet_speed.py
"""

import time

import numpy as np
import torch
from torch import nn

from foldsafe.nets.alexnet import AlexNetOnMaps, ResponseNorm
from foldsafe.nets.hardware import training_setup
from foldsafe.nets.schedule import Schedule
from foldsafe.nets.train import Examples, epochs

IMAGES, EPOCHS = 320, 6


class Plain(AlexNetOnMaps):
    def __init__(self, *settings):
        super().__init__(*settings)
        for index, layer in enumerate(self.convolutions):
            if isinstance(layer, ResponseNorm):
                self.convolutions[index] = nn.LocalResponseNorm(5)

    def embed(self, x):
        return self.convolutions(x.float()).mean(dim=(2, 3))


def main():
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    x = rng.random((IMAGES, 64, 14, 14)).astype(np.float16)
    examples = Examples(x.__getitem__, np.arange(IMAGES) % 3, np.ones(IMAGES))
    print(f"Images per second of CPU time: 64 x 14 x 14, narrowing 4, one thread, {training_setup()}\n")
    print("| Batch | Ours | torch's layers |\n|---|---|---|")
    for batch in (16, 32, 64):
        schedule = Schedule(EPOCHS, batch, 1e-3, weight_decay=1e-4)
        networks = [kind(64, 3, 4, 0.5, 1.0, 0.0) for kind in (AlexNetOnMaps, Plain)]
        runs = [
            epochs(net.to(memory_format=torch.channels_last), examples, schedule, rng) for net in networks
        ]
        seconds = np.zeros((EPOCHS, len(runs)))
        for epoch, arm in np.ndindex(seconds.shape):  # in turns, so that both meet the same load
            started = time.process_time()
            next(runs[arm])
            seconds[epoch, arm] = time.process_time() - started
        ours, plain = IMAGES / np.median(seconds, axis=0)
        print(f"| {batch} | {ours:,.0f} | {plain:,.0f} |")


if __name__ == "__main__":
    main()
