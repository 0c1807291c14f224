"""Two training runs end with the same weights on any number of threads and on any processor.

Initialisers, data, dropout, batch norm, clipping and AdamW all run inside the block. Run this again
with ATEN_CPU_CAPABILITY=default: PyTorch's digests change, and cellfold's do not.
"""

import contextlib
import functools

import torch
from torch import nn

import cellfold as cf
import cellfold.torch


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(50, 32), nn.Embedding(16, 32)
        self.layer = nn.TransformerEncoderLayer(32, 4, 64, activation="gelu", batch_first=True)
        self.head = nn.Linear(32, 50)

    def forward(self, tokens):
        mask = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1])
        return self.head(self.layer(self.tokens(tokens) + self.places.weight, mask)).mT


def counting():
    """A language model, and runs of numbers for it to continue."""
    runs = (torch.randint(50, (32, 1)) + torch.arange(17)) % 50
    return LanguageModel(), runs[:, :-1], runs[:, 1:]


def brightest_channel():
    """A convolutional network, and noisy images for it to tell apart."""
    first = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
    second = nn.Conv2d(8, 16, 3), nn.BatchNorm2d(16), nn.SiLU(), nn.AvgPool2d(3)
    model = nn.Sequential(*first, *second, nn.Flatten(), nn.Dropout(0.2), nn.Linear(64, 3))
    labels = torch.randint(3, (32,))
    return model, torch.randn(32, 3, 16, 16) + torch.eye(3)[labels, :, None, None], labels


def train(task, setting, **options):
    """The losses, and a digest of all the weights and running statistics."""
    torch.manual_seed(0)
    with setting():
        (model, inputs, targets), losses = task(), []
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, **options)
        for _ in range(8):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(inputs), targets)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            losses.append(loss.item())
    state = torch.cat([x.flatten().float() for x in model.state_dict().values()])
    return losses, cf.tensor(state).digest()[:16]


SETTINGS = {
    "PyTorch": contextlib.nullcontext,
    "cellfold": functools.partial(cellfold.torch.reproducible, strict=True),
}

if __name__ == "__main__":
    for task in counting, brightest_channel:
        for name, setting in SETTINGS.items():
            for threads in 1, 2:
                torch.set_num_threads(threads)
                losses, digest = train(task, setting)
                print(
                    f"{task.__name__}, {name}, threads={threads}: loss {losses[-1]:.4f}, {digest}"
                )
