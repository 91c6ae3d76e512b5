from select_lightning.models.unet import UNet
from select_lightning.sparse.grid import Features, Grid


class MinkNet(UNet):
    """The sparse U-Net of Choy et al. (CVPR 2019), with two residual blocks a stage."""

    @property
    def out_channels(self) -> int:
        return self.decoder_channels[3]

    def forward(self, x: Features, grid: Grid) -> Features:
        encoded = self.encode(x, grid)
        return self.decode(self.decode(encoded[4], grid, 4, encoded), grid, 2, encoded)
