"""The network and how it is trained."""

import math
import os
import signal
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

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
from select_lightning.sparse import Engine, EngineName, engine_for, resolve_engine
from select_lightning.training import checkpoints, staging
from select_lightning.training.data import ActiveDataModule, data_of
from select_lightning.training.generator import FeatureGenerator
from select_lightning.training.losses import ClassWeights, class_weights, segmentation_loss
from select_lightning.training.new_classes import follow_classes
from select_lightning.training.optimiser import carry_over, optimiser_for
from select_lightning.training.scores import Scores
from select_lightning.training.teacher import Teacher, teacher_loss
from select_lightning.training.warm_start import warm_start

PRECISIONS = ("32-true", "16-mixed", "bf16-mixed")
SCALED_INPUTS, SCALED_ATTRIBUTE = {"x": 0.02, "y": 0.02, "z": 1.0}, 4.0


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
        optimizer: Literal["sgd", "adamw"] = "sgd",
        dampening: float = 0.0,
        cosine_steps: int | None = None,
        lovasz: float = 1.0,
        class_weights: ClassWeights = "none",
        scale_inputs: bool = False,
        mean_teacher: bool = False,
        teacher_decay: float = 0.955,
        teacher_threshold: float = 0.75,
        generator: bool = False,
    ) -> None:
        """
        Args:
            classes: The class names, as `ActiveDataModule.classes` gives them.
            backbone: SPVCNN, MinkNet or SqnNet.
            engine: What computes the sparse convolutions. `auto` is numba on a CPU, and triton on a GPU that has it.
            lr: The peak learning rate.
            lr_per_sample: Multiply `lr` by the scans in a step.
            momentum: SGD's momentum.
            weight_decay: The optimiser's.
            label_smoothing: For the cross-entropy.
            clip_norm: The largest gradient norm, or 0 for no limit. The Trainer's own setting comes first.
            weights_from: Another run's checkpoint to start from. Its classes and inputs may differ.
            optimizer: For adamw, `momentum` is the first beta.
            dampening: SGD's dampening.
            cosine_steps: The half-period of a cosine that falls and rises, with no warm-up. Unset, it is the run.
            lovasz: The weight of the Lovasz-softmax loss.
            class_weights: Weigh the cross-entropy by the share of each class among the labels.
            scale_inputs: Bring coordinates and attributes to similar sizes.
            mean_teacher: Also learn from unlabelled points, as HPAL does.
            teacher_decay: How much of itself the teacher keeps in a step.
            teacher_threshold: The confidence from which its guess is trained on.
            generator: Also train the classifier on features from BGADL's generator.
        """
        super().__init__()
        require(engine in get_args(EngineName), "model.engine", engine, f"one of {get_args(EngineName)}")
        require(0 < lr < math.inf, "model.lr", lr, "above 0")
        fractions = {"momentum": momentum, "label_smoothing": label_smoothing, "dampening": dampening}
        for name, value in {
            **fractions,
            "teacher_decay": teacher_decay,
            "teacher_threshold": teacher_threshold,
        }.items():
            require(0 <= value < 1, f"model.{name}", value, "at least 0 and below 1")
        for name, value in {"weight_decay": weight_decay, "clip_norm": clip_norm, "lovasz": lovasz}.items():
            require(value >= 0, f"model.{name}", value, "0 or more")
        require(cosine_steps is None or cosine_steps >= 1, "model.cosine_steps", cosine_steps, "at least 1, or null")
        self.save_hyperparameters(ignore="backbone", logger=False)
        self.classes, self.engine = list(classes), engine
        self.backbone = backbone or SPVCNN()
        self.classifier = nn.Linear(self.backbone.out_channels, len(classes))
        self.teacher = Teacher(self.backbone, self.classifier) if mean_teacher else None
        self.generator = FeatureGenerator(self.backbone.out_channels, len(classes)) if generator else None
        self.input_factors: Tensor | None
        self.register_buffer("input_factors", torch.ones(self.backbone.in_channels) if scale_inputs else None)
        self.confusion = MulticlassConfusionMatrix(len(classes), ignore_index=IGNORE, validate_args=False)
        self.scores: Scores | None = None
        """The result of the latest validation; None from the start of a training epoch until it is validated."""
        self.inherited_classes: list[str] | None = None
        """Those whose classifier came from `weights_from`, once that is loaded."""
        self._epoch_losses: list[Tensor] = []
        self._class_counts = torch.zeros(len(classes), dtype=torch.long)
        self._steps_before: int | None = None
        self._engines: dict[tuple[str, torch.device], Engine] = {}

    @property
    def engine_in_use(self) -> str:
        return self._engine.name

    @property
    def _engine(self) -> Engine:
        if (key := (self.engine, self.device)) not in self._engines:
            self._engines[key] = engine_for(self.engine, self.device)
        return self._engines[key]

    @property
    def epoch_loss(self) -> float | None:
        """The mean loss of this epoch's steps. None after a resume from the very end of the epoch."""
        return float(torch.stack(self._epoch_losses).mean()) if self._epoch_losses else None

    def encode(self, batch: Batch, backbone: Backbone | None = None) -> Encoding:
        sites = staging.sites_of(batch, self._engine.voxelise)
        if self.input_factors is not None:
            sites = replace(sites, inputs=sites.inputs * self.input_factors)
        return self._engine.encode(backbone or self.backbone, sites)

    def forward(self, batch: Batch) -> Int[Tensor, " points"]:
        """The predicted class of every point."""
        encoding = self.encode(batch)
        logits: Tensor = self.classifier(encoding.features)
        return logits.argmax(dim=1)[encoding.site_of_point]

    def join(self, trainer: Trainer) -> None:
        """Take a Trainer's device and precision, to predict before it runs or without it running."""
        self.trainer = trainer
        trainer.accelerator.setup_device(trainer.strategy.root_device)  # Triton launches on the current device
        self.to(trainer.strategy.root_device)

    def initialise(self, data: ActiveDataModule) -> None:
        """What a fresh run's weights take from the data and from `weights_from`, once."""
        seen, units = self._inputs_as_seen(data), data.dataset.input_scales
        if self.input_factors is not None:
            self.input_factors.copy_(torch.tensor([seen[name] / units[name] for name in units]))
        if (source := self.hparams["weights_from"]) and self.inherited_classes is None:
            self.inherited_classes = warm_start(self, Path(source).expanduser(), self.classes, seen)
        self.begin_round()

    def begin_round(self) -> None:
        if self.teacher:
            self.teacher.follow(self, decay=0)

    def setup(self, stage: str) -> None:
        self.require_supported(self.trainer, data_of(self.trainer))

    def on_fit_start(self) -> None:
        if self.trainer.ckpt_path is None:
            self.initialise(data_of(self.trainer))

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
        if self.trainer.ckpt_path:
            carry_over(self.hparams, self.trainer, data_of(self.trainer).batch_size, self._steps_before)
        if self.trainer.world_size > 1:  # Lightning's handler starts a collective that the other ranks may never join
            signal.signal(signal.SIGTERM, lambda number, frame: os._exit(128 + number))

    def on_train_epoch_start(self) -> None:
        # Checkpoints hold no random state, so dropout's stream is named after the epoch.
        torch.manual_seed(seed_for(data_of(self.trainer).seed, "dropout", self.current_epoch, self.global_rank))
        self._epoch_losses.clear()
        if not (data := data_of(self.trainer)).has_labels_to_train_on:
            raise InputError(
                "Every label so far is 'cannot tell' or 'ignore', so there is nothing to learn from. Correct an "
                "answer or import some labels, and resume; or start again with a higher query.per_scan."
                if len(data.labels)
                else "No point is labelled. Add an ActiveQueryCallback to the Trainer's callbacks."
            )
        self.scores = None
        self._class_counts = data.labels.class_counts(len(self.classes)).to(self.device)

    def training_step(self, batch: Batch) -> Float[Tensor, ""]:
        assert batch.labels is not None
        encoding = self.encode(batch)
        if batch.labelled is None:
            loss = self._loss_on_all(encoding, batch.labels)
        else:
            # index_select, because the gradient of [] is summed in no fixed order on a CPU.
            features = encoding.features.index_select(0, encoding.site_of_point[batch.labelled])
            loss = self._loss(features, batch.labels)
            if self.generator:
                loss = loss + self.generator.loss(features, batch.labels, self.classifier)
        if batch.guesses is not None:
            loss = loss + self._loss_on_all(encoding, batch.guesses)
        if self.teacher:
            loss = loss + self._loss_from_teacher(self.teacher, encoding, batch)
        self._epoch_losses.append(loss.detach())
        return loss

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        if self.teacher:
            self.teacher.follow(self, self.hparams["teacher_decay"])

    def _loss(
        self, features: Tensor, labels: Int[Tensor, " rows"], counts: Int[Tensor, " rows"] | None = None
    ) -> Tensor:
        settings, seen = self.hparams, self._class_counts
        if counts is not None and not seen.any():  # full supervision has no table to count
            seen = seen.index_add(0, labels, counts)
        weights = class_weights(settings["class_weights"], seen)
        return segmentation_loss(
            self.classifier(features), labels, settings["label_smoothing"], settings["lovasz"], weights, counts
        )

    def _loss_on_all(self, encoding: Encoding, labels: Int[Tensor, " points"]) -> Float[Tensor, ""]:
        """Points that share a site and a label are one row, which is the same loss for less work."""
        classes = len(self.classes)
        pairs, counts = (encoding.site_of_point * classes + labels)[labels != IGNORE].unique(return_counts=True)
        return self._loss(encoding.features.index_select(0, pairs // classes), pairs % classes, counts)

    def _loss_from_teacher(self, teacher: Teacher, encoding: Encoding, batch: Batch) -> Float[Tensor, ""]:
        with torch.no_grad():
            plain = self.encode(replace(batch, motion=None, distortion=None, sites=None), teacher.backbone)
            taught = teacher.classifier(plain.features)[plain.site_of_point]
        logits = self.classifier(encoding.features).index_select(0, encoding.site_of_point)
        return teacher_loss(logits, taught, batch.label_of_point() == IGNORE, self.hparams["teacher_threshold"])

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
        weights = [
            weight for name, weight in self.named_parameters() if not name.startswith(("teacher.", "generator."))
        ]
        return optimiser_for(weights, self.hparams, self.trainer, data_of(self.trainer).batch_size)

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        limit = self.hparams["clip_norm"] if gradient_clip_val is None else gradient_clip_val
        self.clip_gradients(optimizer, limit, gradient_clip_algorithm)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        steps = self.trainer.num_training_batches
        checkpoints.stamp(checkpoint, steps_per_epoch=steps, inputs=self._inputs_as_seen(data_of(self.trainer)))

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoints.upgrade(checkpoint, "The checkpoint")
        if self._trainer and self._trainer.state.fn == "fit":
            follow_classes(checkpoint, self.classes)
        saved = list(checkpoint["hyper_parameters"]["classes"])
        require(self.classes == saved, "The list of classes", self.classes, f"the checkpoint's: {saved}")
        self._steps_before = checkpoint[checkpoints.SECTION]["steps_per_epoch"]

    def _inputs_as_seen(self, data: ActiveDataModule) -> dict[str, float]:
        """What the network gets for a metre, and for an attribute's full value."""
        units = data.dataset.input_scales
        return (
            units if self.input_factors is None else {name: SCALED_INPUTS.get(name, SCALED_ATTRIBUTE) for name in units}
        )
