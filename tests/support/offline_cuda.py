"""A worker whose network is cut, and whose CPU is reported as a CUDA GPU.

It is sent model folders. For each it answers with what was looked up or connected to, and with the
bytes of the loaded weights, or else the error.
"""

import sys

import torch
from transformers.integrations import hub_kernels
from transformers.quantizers import quantizer_mxfp4

from modules.engine.weights import checkpoint
from modules.types import DeviceConfig, LoadOptions
from modules.workers.channel import claim_standard_streams

attempts = []


def cut_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        attempts.append(f"{event} {arguments}")
        raise OSError("the network is cut")


def load(folder):
    source = checkpoint.Checkpoint(folder, False, folder / "scratch")
    try:
        model = source.load_model(DeviceConfig("cuda", "float32"), LoadOptions(), lambda _: None)
        model(torch.tensor([[3, 4, 5]]))
    except Exception as error:
        return attempts, repr(error)
    return attempts, sum(weight.nbytes for weight in model.parameters())


channel = claim_standard_streams()
sys.addaudithook(cut_network)
torch.cuda.is_available = lambda: True
torch.cuda.get_device_capability = lambda *_, **__: (8, 9)
torch.cuda.is_current_stream_capturing = lambda: False
quantizer_mxfp4.is_triton_available = lambda *_: True
hub_kernels.get_device_type = lambda _: "cuda"
checkpoint.device_map = lambda _: {"": "cpu"}
while folder := channel.receive():
    channel.send(load(folder))
