"""The network and how it is trained."""

import math
import os
import signal
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from jaxtyping import Float, Int
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn
from torchmetrics.classification import MulticlassConfusionMatrix

from select_lightning.core.described import Described, class_path, loaded_class
from select_lightning.core.errors import InputError, require
from select_lightning.core.scan import IGNORE, Batch
from select_lightning.core.seeds import seed_for
from select_lightning.core.sites import Encoding
from select_lightning.data import staging
from select_lightning.data.files import ScanFile
from select_lightning.data.module import ActiveDataModule, data_of
from select_lightning.data.source import Tiler
from select_lightning.extras import Extra, switched_on
from select_lightning.extras.cell_net import HIDDEN, CellNet
from select_lightning.extras.extra import Labelled
from select_lightning.geometry.points import mean_by
from select_lightning.models import SPVCNN, Backbone
from select_lightning.sparse import Engine, EngineName, engine_for
from select_lightning.training import checkpoints
from select_lightning.training.inference import Prediction, predicting
from select_lightning.training.loading import load_module
from select_lightning.training.losses import ClassWeights, class_weights, segmentation_loss
from select_lightning.training.new_classes import follow_classes
from select_lightning.training.optimiser import carry_over, optimiser_for
from select_lightning.training.requirements import require_supported, require_valid
from select_lightning.training.scores import Scores
from select_lightning.training.warm_start import warm_start

_OPEN_SETTINGS = {"class_weights": "none", "mean_teacher": False, "generator": False}
"""What these are where neither the user nor the strategy has chosen."""
SCALED_INPUTS, SCALED_ATTRIBUTE = {"x": 0.02, "y": 0.02, "z": 1.0}, 4.0
SEGMENT_SAY = 0.75
"""How far a cell's prediction moves to the mean of its segment."""


class SegmentationModule(Described, LightningModule):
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
        class_weights: ClassWeights | None = None,
        scale_inputs: bool = False,
        mean_teacher: bool | None = None,
        teacher_decay: float = 0.955,
        teacher_threshold: float = 0.75,
        generator: bool | None = None,
        extras: list[Extra] | None = None,
        reads_shape: bool = False,
        quick_model: bool = False,
    ) -> None:
        """The strategy chooses the backbone, `class_weights`, `mean_teacher` and `generator` where they are unset.

        Args:
            classes: The class names, as `ActiveDataModule.classes` gives them.
            backbone: One of our networks, or the import path of your own class.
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
            mean_teacher: Also learn from unlabelled points, from a moving average of the model.
            teacher_decay: How much of itself the teacher keeps in a step.
            teacher_threshold: The confidence from which its guess is trained on.
            generator: Also train the classifier on generated features.
            extras: What else to add to training, such as a loss of your own.
            reads_shape: For data with a `shape_cell`. On the command line it follows the data.
            quick_model: A small model on the shape features picks the rounds, and teaches the network.
        """
        super().__init__()
        self.save_hyperparameters(ignore=["backbone", "extras"], logger=False)
        require_valid(self.hparams)
        self.classes, self.engine = list(classes), engine
        self.input_factors: Tensor | None
        self._set_backbone(backbone or SPVCNN())
        self._unset = {name for name, value in {**self.hparams, "backbone": backbone}.items() if value is None}
        self._extras_of_user, self._extras_of_run, self.extras = list(extras or ()), list[Extra](), list[Extra]()
        self._take({})
        self.tiler: Tiler | None = None
        """How scans become the network's input, once that is known from the data or a checkpoint."""
        self.make_optimizer: Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer] | None = None
        self.make_scheduler: Callable[[torch.optim.Optimizer], Any] | None = None
        """The command line's --optimizer and --lr_scheduler."""
        self.confusion = MulticlassConfusionMatrix(len(classes), ignore_index=IGNORE, validate_args=False)
        self.scores: Scores | None = None
        """The result of the latest validation; None from the start of a training epoch until it is validated."""
        self.inherited_classes: list[str] | None = None
        """Those whose classifier came from `weights_from`, once that is loaded."""
        self._epoch_losses: list[Tensor] = []
        self._class_counts = torch.zeros(len(classes), dtype=torch.long)
        self._steps_before: int | None = None
        self._engines: dict[tuple[str, torch.device], Engine] = {}

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: str | Path, map_location: Any = None, **settings: Any) -> Self:  # type: ignore[override]
        """Nothing has to be restated, and no code runs from the file: a class of your own must be imported already."""
        module: Self = load_module(cls, Path(checkpoint_path).expanduser(), settings)
        return module.to(map_location) if isinstance(map_location, str | torch.device) else module

    def segment(self, points: ArrayLike | Tensor) -> NDArray[np.float32]:
        """From rows of x, y, z and the data set's attributes, as a file has them, to each class's probability.

        A row that is no point, such as one with a NaN, gets NaN.
        """
        if self.tiler is None:
            raise InputError(
                "This model has seen no data. Fit it, or load a checkpoint that says what it was trained on."
            )
        scan = self.tiler.dataset.scan_of_array(
            points.numpy(force=True) if isinstance(points, Tensor) else np.asarray(points)
        )
        with predicting(self) as predictor:
            return predictor.probabilities(scan, self.tiler).numpy()

    @property
    def settings(self) -> dict[str, Any]:
        """As a config has them."""
        subclass = {} if type(self) is SegmentationModule else {"class_path": class_path(type(self))}
        chosen = {name: self.hparams[name] for name in _OPEN_SETTINGS}
        given = {name: value for name, value in self.arguments.items() if name != "classes"}
        return {**subclass, **given, **chosen, "backbone": self.backbone.description}

    @property
    def engine_in_use(self) -> str:
        return self._engine.name

    @property
    def _engine(self) -> Engine:
        if (key := (self.engine, self.device)) not in self._engines:
            self._engines[key] = engine_for(self.engine, self.device, self.backbone.tolerates_spare_rows)
        return self._engines[key]

    @property
    def epoch_loss(self) -> float | None:
        """The mean loss of this epoch's steps. None after a resume from the very end of the epoch."""
        return float(torch.stack(self._epoch_losses).mean()) if self._epoch_losses else None

    def encode(self, batch: Batch, backbone: nn.Module | None = None) -> Encoding:
        sites = replace(staging.sites_of(batch, self._engine.voxelise), edge=batch.voxel_size)
        if self.cell_net and (cells := batch.cells):
            encoding = self._engine.encode(
                backbone or self.backbone, replace(sites, inputs=self.cell_net.standard(sites.inputs))
            )
            used, row = cells.of_point.unique(return_inverse=True) if self.training else (slice(None), cells.of_point)
            around = encoding.features.index_select(0, encoding.site_of_point[used])
            return Encoding(torch.cat([around, self.cell_net(cells.features[used])], dim=1), row)
        if self.input_factors is not None:
            sites = replace(sites, inputs=sites.inputs * self.input_factors)
        return self._engine.encode(backbone or self.backbone, sites)

    def forward(self, batch: Batch) -> Int[Tensor, " points"]:
        """The predicted class of every point."""
        logits, site_of_point = self.logits(batch)
        return logits.argmax(dim=1)[site_of_point]

    def logits(self, batch: Batch) -> tuple[Float[Tensor, "sites classes"], Int[Tensor, " points"]]:
        """What predictions are made from, and each point's row of it."""
        encoding = self.encode(batch)
        logits: Tensor = self.classifier(encoding.features).float()
        if self.cell_net and batch.cells and not self.training:
            alone, segment = logits.softmax(dim=1), batch.cells.segment
            logits = alone.lerp(mean_by(alone, segment)[segment], SEGMENT_SAY).log()
        return logits, encoding.site_of_point

    def take_defaults(self, defaults: Mapping[str, Any], data: ActiveDataModule, extras: Sequence[Extra] = ()) -> None:
        """A strategy's settings, by their dotted keys, wherever the user has chosen none; and its extras."""
        wanted = loaded_class(defaults.get("model.backbone", "SPVCNN"))
        if "backbone" in self._unset and (type(self.backbone), self.backbone.in_channels) != (wanted, data.in_channels):
            with torch.random.fork_rng([]):
                torch.manual_seed(data.seed)  # as if it had been made right after seed_everything
                self._set_backbone(wanted(in_channels=data.in_channels))
        self._extras_of_run = list(extras)
        self._take({key.partition(".")[2]: value for key, value in defaults.items()}, data)

    def _take(self, defaults: Mapping[str, Any], data: ActiveDataModule | None = None) -> None:
        self.hparams.update(
            {name: defaults.get(name, usual) for name, usual in _OPEN_SETTINGS.items() if name in self._unset}
        )
        clusters = data and (defaults.get("propagate_over") if data.propagate_over == "auto" else data.propagate_over)
        before = {extra.name: extra for extra in self.extras}
        for name in before:
            delattr(self, name)
        self.extras.clear()
        for extra in [
            *switched_on({**self.hparams, "propagate_over": clusters}),
            *self._extras_of_run,
            *self._extras_of_user,
        ]:
            if (earlier := before.get(extra.name)) and earlier.description == extra.description:
                extra = earlier
            else:
                extra.attach(self)
            require(not hasattr(self, extra.name), "The name of an extra", extra.name, "one that nothing else has")
            self.add_module(extra.name, extra)
            self.extras.append(extra)

    def _set_backbone(self, backbone: Backbone) -> None:
        self.backbone, self.cell_net = backbone, CellNet(backbone.in_channels) if self.hparams["reads_shape"] else None
        self.classifier = nn.Linear(backbone.out_channels + HIDDEN * bool(self.cell_net), len(self.classes))
        self.register_buffer(
            "input_factors",
            torch.ones(backbone.in_channels) if self.hparams["scale_inputs"] and not self.cell_net else None,
        )
        for extra in getattr(self, "extras", ()):
            extra.attach(self)

    def initialise(self, data: ActiveDataModule) -> None:
        """What a fresh run's weights take from the data and from `weights_from`, once."""
        seen, units = self._inputs_as_seen(data), data.dataset.input_scales
        if self.cell_net and not self.cell_net.centre.any():
            self.cell_net.measure(data.sampled_features())
        if self.input_factors is not None:
            self.input_factors.copy_(torch.tensor([seen[name] / units[name] for name in units]))
        if (source := self.hparams["weights_from"]) and self.inherited_classes is None:
            self.inherited_classes = warm_start(self, Path(source).expanduser(), self.classes, seen)

    def begin_round(self, number: int, labelled: Labelled) -> None:
        for extra in self.extras:
            extra.begin_round(self, number, labelled)

    def setup(self, stage: str) -> None:
        require_supported(self, self.trainer, data := data_of(self.trainer))
        self.tiler, _ = data.tiler, self._engine
        if stage == "fit":
            data.feed.extras = self.extras

    def teardown(self, stage: str) -> None:
        self._engines.clear()  # CUDA graphs hold memory, and cannot be copied or pickled

    def on_train_start(self) -> None:
        if self.trainer.ckpt_path and not (self.make_optimizer or self.make_scheduler):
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
        if batch.guesses is not None:
            loss = loss + self._loss_on_all(encoding, batch.guesses)
        for extra in self.extras:
            if (added := extra.loss(self, batch, encoding)) is not None:
                loss = loss + added
        self._epoch_losses.append(loss.detach())
        return loss

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        for extra in self.extras:
            extra.after_step(self)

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

    def predict_step(self, file: ScanFile) -> Prediction:
        assert self.tiler
        with predicting(self) as predictor:
            return predictor.label_file(file, self.tiler)

    def on_validation_epoch_end(self) -> None:
        self._conclude_scores("val")

    def on_test_epoch_end(self) -> None:
        self._conclude_scores("test")

    def _conclude_scores(self, prefix: str) -> None:
        self.scores = Scores.of(self.confusion.compute(), data_of(self.trainer).dataset)
        self.confusion.reset()
        self.log_dict(self.scores.metrics(prefix), sync_dist=True)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        weights, batch_size = (
            [weight for weight in self.parameters() if weight.requires_grad],
            data_of(self.trainer).batch_size,
        )
        ours = optimiser_for(
            weights, self.hparams, self.trainer, batch_size, scheduled=not (self.make_optimizer or self.make_scheduler)
        )
        optimizer = self.make_optimizer(weights) if self.make_optimizer else ours["optimizer"]
        if not self.make_scheduler:
            return optimizer if self.make_optimizer else ours
        scheduler = self.make_scheduler(optimizer)
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "monitor": getattr(scheduler, "monitor", None)},
        }

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        limit = self.hparams["clip_norm"] if gradient_clip_val is None else gradient_clip_val
        self.clip_gradients(optimizer, limit, gradient_clip_algorithm)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        data = data_of(self.trainer)
        checkpoints.stamp(
            checkpoint, steps_per_epoch=self.trainer.num_training_batches, inputs=self._inputs_as_seen(data)
        )
        checkpoint[checkpoints.SECTION].setdefault("config", {"data": data.arguments, "model": self.settings})

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoints.upgrade(checkpoint, "The checkpoint")
        if self._trainer and self._trainer.state.fn == "fit":
            follow_classes(
                checkpoint, self.classes, [name for name, weight in self.named_parameters() if weight.requires_grad]
            )
        self._take_extras_of(checkpoint)
        saved = list(checkpoint["hyper_parameters"]["classes"])
        require(self.classes == saved, "The list of classes", self.classes, f"the checkpoint's: {saved}")
        self._steps_before = checkpoint[checkpoints.SECTION]["steps_per_epoch"]

    def _take_extras_of(self, checkpoint: dict[str, Any]) -> None:
        """A run goes on with the extras that it had. Those of one that is only used need not be there."""
        had = {name: checkpoint["hyper_parameters"].get(name, usual) for name, usual in _OPEN_SETTINGS.items()}
        if any(self.hparams[name] != had[name] for name in self._unset & had.keys()):
            self._take(had, data_of(self._trainer) if self._trainer else None)
        if not (self._trainer and self._trainer.state.fn == "fit"):
            parts = {name.partition(".")[0] for name in self.state_dict()}
            checkpoint["state_dict"] = {
                name: value
                for name, value in checkpoint["state_dict"].items()
                if name.partition(".")[0] in {*parts, "input_factors"}
            }

    def _inputs_as_seen(self, data: ActiveDataModule) -> dict[str, float]:
        """What the network gets for a metre, and for an attribute's full value."""
        units = data.dataset.input_scales
        return (
            units if self.input_factors is None else {name: SCALED_INPUTS.get(name, SCALED_ATTRIBUTE) for name in units}
        )


def module_of(trainer: Trainer) -> SegmentationModule:
    module = trainer.lightning_module
    if not isinstance(module, SegmentationModule):
        raise InputError("ActiveQueryCallback needs a SegmentationModule as the model.")
    return module
