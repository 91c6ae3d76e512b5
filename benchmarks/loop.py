"""What the loop costs around the network: an epoch from files, and a SELECT query."""

import logging
import warnings
from statistics import median

import torch
from lightning.pytorch import Callback, Trainer, seed_everything

from select_lightning import ActiveQueryCallback, SegmentationModule
from select_lightning.models import MinkNet
from select_lightning.training.inference import predicting

EPOCHS = 4


class Stopwatch(Callback):
    """Times each epoch, then the same batches from memory without Lightning, then inference from the files."""

    def __init__(self, workload):
        self.workload, self.epochs, self.bare_epochs, self.passes = workload, [], [], []

    def on_train_epoch_start(self, trainer, module):
        self.started = self.workload.now()

    def on_train_epoch_end(self, trainer, module):
        now, data, optimizer = self.workload.now, trainer.datamodule, trainer.optimizers[0]
        self.epochs.append(now() - self.started)

        batches, started = list(trainer.train_dataloader), now()
        for batch in batches:
            with trainer.precision_plugin.forward_context():
                loss = module.training_step(data.transfer_batch_to_device(batch, module.device, 0))
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(module.parameters(), 10)
            optimizer.step()
        self.bare_epochs.append(now() - started)

        started = now()
        with predicting(module) as predictor:
            for batch in data.pool_dataloader(data.train_scans):
                predictor.predict(batch)
        self.passes.append(now() - started)


def measure(workload):
    """An epoch's rate as a share of the bare rate, and a query's time as a multiple of an inference pass."""
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    seed_everything(0, verbose=False)
    data, watch = workload.data(), Stopwatch(workload)
    query = ActiveQueryCallback(every_n_epochs=1, rounds=EPOCHS, budget=None)
    Trainer(
        max_epochs=EPOCHS,
        accelerator=workload.device.type,
        devices=1,
        precision="bf16-mixed" if workload.device.type == "cuda" else "32-true",
        callbacks=[watch, query],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(SegmentationModule(data.classes, MinkNet(workload.width)), data)
    # The first epoch compiles and starts the workers.
    share = median(bare / whole for bare, whole in zip(watch.bare_epochs[1:], watch.epochs[1:], strict=True))
    return share, median(entry.seconds / one for entry, one in zip(query.history[1:], watch.passes, strict=False))
