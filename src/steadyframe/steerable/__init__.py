"""Convolutions on any frame, and filters that turn and scale with the image.

After Jacobsen, De Brabandere and Smeulders, "Dynamic Steerable Frame Networks". Equation numbers are that paper's.
Throughout, x points right and y up, so a positive angle is counter-clockwise on screen, as in `torch.rot90`.
"""

from steadyframe.steerable.dynamic_conv import DynamicSteerableConv2d
from steadyframe.steerable.frame_conv import FrameConv2d, to_frames, to_pixels
from steadyframe.steerable.frames import Frame
from steadyframe.steerable.function_spaces import FunctionSpace
from steadyframe.steerable.polynomials import steering_matrix
from steadyframe.steerable.pose import Pose

__all__ = [
    "DynamicSteerableConv2d",
    "Frame",
    "FrameConv2d",
    "FunctionSpace",
    "Pose",
    "steering_matrix",
    "to_frames",
    "to_pixels",
]
