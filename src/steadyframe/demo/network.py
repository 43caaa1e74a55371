"""The demo's model. `scripts/train_demo_model.py` made its weights."""

from pathlib import Path

from torch import Tensor, nn

WEIGHTS = Path(__file__).with_name("glass.safetensors")


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, padding_mode="reflect")
    return nn.Sequential(convolution, nn.InstanceNorm2d(outputs, affine=True), nn.ReLU())


class Glass(nn.Module):
    """Redraws a picture as stained glass. It is built as fast style networks are (Johnson et al. 2016), whose strides
    make the pattern depend on where the picture lies on their grid."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.Sequential(_layer(3, 16, stride=2), _layer(16, 32, stride=2))
        self.blocks = nn.ModuleList(nn.Sequential(_layer(32, 32), _layer(32, 32)) for _ in range(2))
        self.up = nn.Sequential(
            nn.Upsample(scale_factor=2),
            _layer(32, 16),
            nn.Conv2d(16, 12, 3, padding=1, padding_mode="reflect"),
            nn.PixelShuffle(2),
            nn.ReplicationPad2d((1, 0, 1, 0)),
            nn.AvgPool2d(2, stride=1),  # or the shuffle would leave a chequerboard
        )

    def forward(self, image: Tensor) -> Tensor:
        features = self.down(image)
        for block in self.blocks:
            features = features + block(features)
        return (self.up(features) + 4 * image - 2).sigmoid()
