"""Trains a small transformer to sort up to 12 digits, and exports it as `sorter.pt2`.

It is never told a rule: it sees random lists, and is scored on their sorted order.
"""

from pathlib import Path

import torch
from torch import nn

LONGEST, WIDTH, STEPS = 12, 32, 4000


class Sorter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.digits, self.places = nn.Embedding(10, WIDTH), nn.Embedding(LONGEST, WIDTH)
        self.length = nn.Embedding(LONGEST + 1, WIDTH)
        layer = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, 0.0, "gelu", batch_first=True)
        self.encoder, self.head = nn.TransformerEncoder(layer, 2), nn.Linear(WIDTH, 10)

    def scores(self, digits: torch.Tensor) -> torch.Tensor:
        count = digits.shape[1]
        hidden = self.digits(digits) + self.places(torch.arange(count))
        return self.head(self.encoder(hidden + self.length(torch.full_like(digits, count))))

    def forward(self, digits: torch.Tensor) -> torch.Tensor:
        return self.scores(digits).argmax(-1)


def train() -> Sorter:
    model = Sorter()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, STEPS)
    for _ in range(STEPS):
        digits = torch.randint(10, (96, int(torch.randint(1, LONGEST + 1, ()))))
        loss = nn.functional.cross_entropy(model.scores(digits).mT, digits.sort().values)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    return model.eval()


def main() -> None:
    torch.manual_seed(1)
    model = train()
    unseen = torch.randint(10, (10_000, LONGEST))
    share = (model(unseen) == unseen.sort().values).all(1).float().mean()
    print(f"{share:.1%} of new lists of {LONGEST} digits come out sorted")

    sample = torch.tensor([[3, 1, 4, 1, 5, 9, 2, 6], [2, 7, 1, 8, 2, 8, 1, 8]])
    sizes = {0: torch.export.Dim("lists"), 1: torch.export.Dim("length", max=LONGEST)}
    program = torch.export.export(model, (sample,), dynamic_shapes=(sizes,))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It has the paths of whoever ran this.
    torch.export.save(program, Path(__file__).with_name("sorter.pt2"))


if __name__ == "__main__":
    main()
