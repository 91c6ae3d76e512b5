"""A training step and an inference pass, from points on the host, for one contender."""

import resource
from functools import partial
from importlib.util import find_spec

import torch
from peers import PeerNet, Spconv, Torchsparse

from select_lightning import SegmentationModule
from select_lightning.data.staging import stage
from select_lightning.models import SPVCNN, MinkNet
from select_lightning.training.losses import segmentation_loss

BACKBONES = {"MinkNet": MinkNet, "SPVCNN": SPVCNN}
HALVED = "numba bf16-mixed"
CLASSES = 19
LEAST_SECONDS = 1


def installed_peers(device):
    peers = {"spconv": Spconv} if find_spec("spconv") else {}
    if find_spec("torchsparse") and device.type == "cuda":
        peers |= {f"torchsparse, mode {mode}": partial(Torchsparse, mode) for mode in range(3)}
    return peers


def measure(name, backbone, training, workload, batches):
    """Seconds for each batch, and peak bytes, for a peer or one of our engines. Run it in a fresh process."""
    device, on_gpu = workload.device, workload.device.type == "cuda"
    is_peer = name in installed_peers(device)
    if not is_peer:
        classes = [str(number) for number in range(CLASSES)]
        model = SegmentationModule(classes, BACKBONES[backbone](workload.width), name.split()[0])
        dtype, transfer = torch.float16 if on_gpu and not torch.cuda.is_bf16_supported(False) else torch.bfloat16, stage
    else:
        model = PeerNet(installed_peers(device)[name](), CLASSES, workload.width)
        dtype, transfer = torch.float16, lambda batch, device: batch.to(device, non_blocking=True)
    model.to(device).train(training)
    if on_gpu and not training and is_peer:
        model.half()  # their fastest way to infer
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, weight_decay=1e-4)

    def step(batch):
        batch = transfer(batch, device)
        with torch.autocast(device.type, dtype, enabled=on_gpu or name == HALVED), torch.set_grad_enabled(training):
            encoding = model.encode(batch)
            if not training:
                model.classifier(encoding.features).argmax(dim=1)[encoding.site_of_point]
                return
            logits = model.classifier(encoding.features.index_select(0, encoding.site_of_point[batch.labelled]))
            loss = segmentation_loss(logits, batch.labels, 0.1)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimizer.step()

    batches = list(workload.batches(batches))
    for batch in batches:  # compiles, tunes, captures, and takes its memory
        step(batch)
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    steps, started = 0, workload.now()
    while not steps or workload.now() - started < LEAST_SECONDS:
        for batch in batches:
            step(batch)
        steps += len(batches)
    seconds = (workload.now() - started) / steps
    # Reserved, since a CUDA graph's memory does not count as allocated.
    return seconds, torch.cuda.max_memory_reserved() if on_gpu else 1024 * resource.getrusage(
        resource.RUSAGE_SELF
    ).ru_maxrss
