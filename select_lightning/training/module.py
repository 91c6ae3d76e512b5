"""The network and the paper's training recipe."""

import math
import os
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import torch
from jaxtyping import Float, Int
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torchmetrics.classification import MulticlassConfusionMatrix

from select_lightning.core.errors import InputError, require
from select_lightning.core.scan import IGNORE, Batch
from select_lightning.core.seeds import seed_for
from select_lightning.core.sites import Encoding
from select_lightning.models import SPVCNN, Backbone
from select_lightning.sparse import Engine, EngineName, create_engine, resolve_engine
from select_lightning.training import checkpoints, staging
from select_lightning.training.data import ActiveDataModule, data_of
from select_lightning.training.losses import segmentation_loss
from select_lightning.training.scores import Scores
from select_lightning.training.warm_start import warm_start

LR_FLOOR = 0.001
PRECISIONS = ("32-true", "16-mixed", "bf16-mixed")


def lr_factor(step: int, warmup_steps: int, all_steps: float) -> float:
    """Linear warm-up, then a cosine whose half-period is the whole run."""
    if step < warmup_steps:
        return LR_FLOOR + (1 - LR_FLOOR) * step / warmup_steps
    return LR_FLOOR + (1 - LR_FLOOR) * (1 + math.cos(math.pi * (step - warmup_steps) / all_steps)) / 2


class SegmentationModule(LightningModule):
    """A backbone and a linear classifier, trained on the labelled points and scored on all points."""

    def __init__(
        self,
        classes: Sequence[str],
        backbone: Backbone | None = None,
        engine: EngineName = "auto",
        lr: float = 0.01,
        lr_per_sample: bool = False,
        momentum: float = 0.9,
        weight_decay: float = 1e-4,
        label_smoothing: float = 0.1,
        clip_norm: float = 10.0,
        weights_from: str | None = None,
    ) -> None:
        """
        Args:
            classes: The class names, as `ActiveDataModule.classes` gives them.
            backbone: SPVCNN or MinkNet.
            engine: What computes the sparse convolutions. `auto` is triton where that can run, and otherwise torch.
            lr: SGD's peak learning rate.
            lr_per_sample: Multiply `lr` by the scans in a step.
            momentum: SGD's momentum.
            weight_decay: SGD's weight decay.
            label_smoothing: For the cross-entropy.
            clip_norm: The largest gradient norm, or 0 for no limit. The Trainer's own setting comes first.
            weights_from: Another run's checkpoint to start from. Its classes and inputs may differ.
        """
        super().__init__()
        require(engine in get_args(EngineName), "model.engine", engine, f"one of {get_args(EngineName)}")
        require(0 < lr < math.inf, "model.lr", lr, "above 0")
        require(0 <= momentum < 1, "model.momentum", momentum, "at least 0 and below 1")
        require(weight_decay >= 0, "model.weight_decay", weight_decay, "0 or more")
        require(0 <= label_smoothing < 1, "model.label_smoothing", label_smoothing, "at least 0 and below 1")
        require(clip_norm >= 0, "model.clip_norm", clip_norm, "0 or more")
        self.save_hyperparameters(ignore="backbone", logger=False)
        self.classes, self.engine = list(classes), engine
        self.backbone = backbone or SPVCNN()
        self.classifier = nn.Linear(self.backbone.out_channels, len(classes))
        self.confusion = MulticlassConfusionMatrix(len(classes), ignore_index=IGNORE, validate_args=False)
        self.scores: Scores | None = None
        """The result of the latest validation; None from the start of a training epoch until it is validated."""
        self.inherited_classes: list[str] | None = None
        """Those whose classifier came from `weights_from`, once that is loaded."""
        self._epoch_losses: list[Tensor] = []
        self._engines: dict[str, Engine] = {}

    @property
    def engine_in_use(self) -> str:
        return resolve_engine(self.engine, self.device)

    @property
    def epoch_loss(self) -> float | None:
        """The mean loss of this epoch's steps. None after a resume from the very end of the epoch."""
        return float(torch.stack(self._epoch_losses).mean()) if self._epoch_losses else None

    def encode(self, batch: Batch) -> Encoding:
        name = self.engine_in_use
        if name not in self._engines:
            self._engines[name] = create_engine(name)
        return self._engines[name].encode(self.backbone, staging.sites_of(batch))

    def forward(self, batch: Batch) -> Int[Tensor, " points"]:
        """The predicted class of every point."""
        encoding = self.encode(batch)
        logits: Tensor = self.classifier(encoding.features)
        return logits.argmax(dim=1)[encoding.site_of_point]

    def join(self, trainer: Trainer) -> None:
        """Take a Trainer's device and precision, to predict before it runs or without it running."""
        self.trainer = trainer
        self.to(trainer.strategy.root_device)

    def start_from_other_run(self, data: ActiveDataModule) -> None:
        """Load `weights_from`, once."""
        if (source := self.hparams["weights_from"]) and self.inherited_classes is None:
            self.inherited_classes = warm_start(
                self, Path(source).expanduser(), self.classes, data.dataset.input_scales
            )

    def setup(self, stage: str) -> None:
        self.require_supported(self.trainer, data_of(self.trainer))

    def on_fit_start(self) -> None:
        if self.trainer.ckpt_path is None:
            self.start_from_other_run(data_of(self.trainer))

    def require_supported(self, trainer: Trainer, data: ActiveDataModule) -> None:
        device, inputs = trainer.strategy.root_device.type, data.in_channels
        require(self.classes == data.classes, "model.classes", self.classes, f"the data set's: {data.classes}")
        given = self.backbone.in_channels
        require(given == inputs, "model.backbone.in_channels", given, f"{inputs} for this data set")
        require(device in ("cpu", "cuda"), "trainer.accelerator", device, "cpu or cuda")
        require(trainer.precision in PRECISIONS, "trainer.precision", trainer.precision, f"one of {PRECISIONS}")
        if trainer.world_size > 1:
            strategy = trainer.strategy
            # A spawned or forked process would take the labels with it when it ends.
            plain = type(strategy) is DDPStrategy and strategy._start_method == "popen"
            require(plain, "trainer.strategy", type(strategy).__name__, "plain ddp on several devices")
        resolve_engine(self.engine, trainer.strategy.root_device)

    def teardown(self, stage: str) -> None:
        self._engines.clear()  # CUDA graphs hold memory, and cannot be copied or pickled

    def on_train_start(self) -> None:
        if self.trainer.world_size > 1:  # Lightning's handler starts a collective that the other ranks may never join
            signal.signal(signal.SIGTERM, lambda number, frame: os._exit(128 + number))

    def on_train_epoch_start(self) -> None:
        # Checkpoints hold no random state, so dropout's stream is named after the epoch.
        torch.manual_seed(seed_for(data_of(self.trainer).seed, "dropout", self.current_epoch, self.global_rank))
        self._epoch_losses.clear()
        self.scores = None

    def training_step(self, batch: Batch) -> Float[Tensor, ""]:
        assert batch.labelled is not None and batch.labels is not None
        encoding = self.encode(batch)
        # index_select, because the gradient of [] is summed in no fixed order on a CPU.
        features = encoding.features.index_select(0, encoding.site_of_point[batch.labelled])
        loss = segmentation_loss(self.classifier(features), batch.labels, self.hparams["label_smoothing"])
        self._epoch_losses.append(loss.detach())
        return loss

    def on_train_epoch_end(self) -> None:
        if (loss := self.epoch_loss) is None:
            return
        if not math.isfinite(loss):
            raise InputError(
                f"The loss became {loss} in epoch {self.current_epoch + 1}. "
                "Start again with a lower model.lr, or with trainer.precision 32."
            )
        self.log("train/loss", loss, sync_dist=True)

    def validation_step(self, batch: Batch) -> None:
        assert batch.labels is not None
        self.confusion.update(self(batch), batch.labels)

    def test_step(self, batch: Batch) -> None:
        self.validation_step(batch)

    def on_validation_epoch_end(self) -> None:
        self._conclude_scores("val")

    def on_test_epoch_end(self) -> None:
        self._conclude_scores("test")

    def _conclude_scores(self, prefix: str) -> None:
        self.scores = Scores.of(self.confusion.compute(), data_of(self.trainer).dataset)
        self.confusion.reset()
        self.log_dict(self.scores.metrics(prefix), sync_dist=True)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        trainer, settings = self.trainer, self.hparams
        scans_per_step = data_of(trainer).batch_size * trainer.accumulate_grad_batches * trainer.world_size
        lr = settings["lr"] * (scans_per_step if settings["lr_per_sample"] else 1)
        optimizer = torch.optim.SGD(self.parameters(), lr, settings["momentum"], weight_decay=settings["weight_decay"])

        def factor(step: int) -> float:
            if step == 0:  # asked for before the Trainer has counted its batches
                return LR_FLOOR
            epoch = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
            return lr_factor(step, epoch, trainer.estimated_stepping_batches)

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        limit = self.hparams["clip_norm"] if gradient_clip_val is None else gradient_clip_val
        self.clip_gradients(optimizer, limit, gradient_clip_algorithm)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoints.stamp(checkpoint, self.trainer.world_size, data_of(self.trainer).dataset.input_scales)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoints.upgrade(checkpoint, "The checkpoint")
        saved = list(checkpoint["hyper_parameters"]["classes"])
        require(self.classes == saved, "The list of classes", self.classes, f"the checkpoint's: {saved}")
        if self._trainer and self.trainer.state.fn == "fit":
            checkpoints.require_same_devices(checkpoint, self.trainer.world_size)
