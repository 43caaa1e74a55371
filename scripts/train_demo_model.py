"""Train the demo's style network, with no thought for video. It takes a few minutes, and downloads a ResNet-18.

The style is drawn here. The photographs are the full-size originals of those that experiments/photos/CREDITS.txt lists.
"""

import numpy as np
import safetensors.torch
import torch
from scipy.spatial import KDTree
from skimage import data
from torch.nn import functional as F

from steadyframe.demo.network import WEIGHTS, Glass
from steadyframe.experiments.datasets import at_short_side, random_crop
from steadyframe.image.tensors import blur, chroma, to_batch
from steadyframe.losses.style import StyleLoss
from steadyframe.models.hub import resnet18_weights
from steadyframe.models.model import luma

STEPS, BATCH, SIDE_PX, PANE_PX = 1200, 4, 96, 13


def panes(seed: int) -> torch.Tensor:
    """Cells of different brightness with dark lead between them, as a factor on a picture."""
    random = np.random.default_rng(seed)
    centres = random.uniform(0, SIDE_PX, ((SIDE_PX // PANE_PX) ** 2, 2))
    distances, nearest = KDTree(centres).query(np.indices((SIDE_PX, SIDE_PX)).transpose(1, 2, 0), k=2)
    glass = np.clip(np.diff(distances)[..., 0] - 1, 0.1, 1) * random.uniform(0.8, 1.5, len(centres))[nearest[..., 0]]
    return torch.from_numpy(glass).float()[None]


def main() -> None:
    torch.manual_seed(0)
    sources = (data.astronaut(), data.chelsea(), data.rocket(), data.immunohistochemistry())
    photos = [to_batch([at_short_side(np.float32(one / 255), side)])[0] for one in sources for side in (144, 256)]
    model, style = Glass(), StyleLoss(resnet18_weights(), torch.device("cpu"))
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=STEPS, pct_start=0.1)
    for step in range(STEPS):
        images = torch.stack([random_crop(photos[index], SIDE_PX) for index in torch.randint(len(photos), (BATCH,))])
        # The example has the picture's own colours, so that only the pattern is learned from it.
        example = (blur(images, 1.5) * torch.stack([panes(BATCH * step + index) for index in range(BATCH)])).clamp(0, 1)
        output = model(images)
        kept = F.mse_loss(blur(luma(output), 4), blur(luma(images), 4)) + 3 * F.mse_loss(chroma(output), chroma(images))
        optimizer.zero_grad()
        (style(output, example) + 15 * kept).backward()
        optimizer.step()
        schedule.step()
    safetensors.torch.save_file(model.state_dict(), WEIGHTS)


if __name__ == "__main__":
    main()
