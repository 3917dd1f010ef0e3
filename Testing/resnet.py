"""A plain reference for the first three stages of ResNet-18, with the usual names."""

from collections import OrderedDict

import torch
from torch import nn


def _convolution(inputs, outputs, side, stride=1):
    return nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False)


class _Block(nn.Module):
    def __init__(self, inputs, width):
        super().__init__()
        stride = width // inputs
        self.conv1, self.bn1 = _convolution(inputs, width, 3, stride), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = _convolution(width, width, 3), nn.BatchNorm2d(width)
        shortcut = [_convolution(inputs, width, 1, stride), nn.BatchNorm2d(width)]
        self.downsample = nn.Sequential(*(shortcut if stride > 1 else []))

    def forward(self, values):
        change = self.bn2(self.conv2(self.bn1(self.conv1(values)).relu()))
        return (change + self.downsample(values)).relu()


@torch.no_grad()
def random_resnet():
    torch.manual_seed(0)
    parts = OrderedDict(
        conv1=_convolution(3, 64, 7, 2),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(),
        maxpool=nn.MaxPool2d(3, 2, 1),
    )
    for stage, (inputs, width) in enumerate([(64, 64), (64, 128), (128, 256)], 1):
        parts[f"layer{stage}"] = nn.Sequential(_Block(inputs, width), _Block(width, width))
    resnet = nn.Sequential(parts).eval()
    # A slice network reaches all of the stem's taps but these.
    resnet.conv1.weight[..., 0] = resnet.conv1.weight[..., 0, :] = 0
    for norm in (module for module in resnet.modules() if isinstance(module, nn.BatchNorm2d)):
        for values in (norm.weight, norm.running_var):
            values.uniform_(0.5, 1.5)
        for values in (norm.bias, norm.running_mean):
            values.normal_(0, 0.1)
    return resnet
