"""The layers that "Dynamic Steerable Frame Networks" compares its own with."""

from steadyframe.baselines.conv_lstm import ConvLSTM
from steadyframe.baselines.dynamic_filter import DynamicFilterConv2d
from steadyframe.baselines.spatial_transformer import SpatialTransformer

__all__ = ["ConvLSTM", "DynamicFilterConv2d", "SpatialTransformer"]
