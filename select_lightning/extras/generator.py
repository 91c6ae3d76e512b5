"""BGADL's generative model, over the classifier's input instead of images."""

from copy import deepcopy
from typing import Self

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

from select_lightning.core.scan import Batch
from select_lightning.core.sites import Encoding
from select_lightning.extras.extra import Extra, Labelled, Student

HIDDEN, LATENT = 256, 32
FIT_SCANS, FIT_STEPS, FIT_BATCH, FIT_LR = 1000, 300, 128, 1e-3
RECONSTRUCTION_WEIGHT = 0.75


def _mlp(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, HIDDEN), nn.LeakyReLU(0.2), nn.Linear(HIDDEN, outputs))


class FeatureGenerator(Extra):
    """An encoder and a class-conditional generator. They learn after each query, and are frozen in between."""

    centre: Tensor
    spread: Tensor
    fitted: Tensor

    name = "generator"

    def attach(self, student: Student) -> None:
        self.sized(student.classifier.in_features, student.classifier.out_features)

    def begin_round(self, student: Student, number: int, labelled: Labelled) -> None:
        if number and len((found := labelled.labelled_features(FIT_SCANS))[1]):
            self.fit(*found, student.classifier)

    def loss(self, student: Student, batch: Batch, encoding: Encoding) -> Tensor | None:
        if batch.labelled is None or batch.labels is None:
            return None
        return self.generated_loss(
            encoding.features[encoding.site_of_point[batch.labelled]], batch.labels, student.classifier
        )

    def sized(self, channels: int, classes: int) -> Self:
        self.channels, self.classes = channels, classes
        self.encoder, self.generator = _mlp(channels, 2 * LATENT), _mlp(LATENT + classes, channels)
        for name, value in {
            "centre": torch.zeros(channels),
            "spread": torch.ones(channels),
            "fitted": torch.zeros(()),
        }.items():
            self.register_buffer(name, value)
        return self.requires_grad_(False)

    def fit(
        self, features: Float[Tensor, "points channels"], labels: Int[Tensor, " points"], classifier: nn.Linear
    ) -> None:
        """From scratch, and on the CPU, so that every process ends with the same weights."""
        fresh, head = (
            FeatureGenerator().sized(self.channels, self.classes),
            deepcopy(classifier).cpu().requires_grad_(False),
        )
        fresh.centre, fresh.spread = features.mean(dim=0), features.std(dim=0, correction=0).clamp(min=1e-3)
        with torch.enable_grad():
            fresh.requires_grad_(True)._learn((features - fresh.centre) / fresh.spread, labels, head)
        fresh.fitted.fill_(1)
        self.load_state_dict(fresh.state_dict())

    def generated_loss(
        self, features: Float[Tensor, "points channels"], labels: Int[Tensor, " points"], classifier: nn.Linear
    ) -> Tensor:
        """The classifier's cross-entropy on reconstructions plus that on samples. It is 0 until the first fit."""
        with torch.no_grad():
            made = self._raw(torch.cat(self._make((features - self.centre) / self.spread, labels)[:2]))
        total = F.cross_entropy(classifier(made).float(), labels.repeat(2), reduction="sum")
        return self.fitted * total / max(len(labels), 1)

    def sample(self, labels: Int[Tensor, " points"]) -> Float[Tensor, "points channels"]:
        return self._raw(self._generate(torch.randn(len(labels), LATENT, device=labels.device), labels))

    def _learn(self, rows: Tensor, labels: Tensor, head: nn.Linear) -> None:
        critic = _mlp(self.channels, 1)
        of_encoder, of_generator, of_critic = (
            list(part.parameters()) for part in (self.encoder, self.generator, critic)
        )
        optimizer = torch.optim.Adam([*of_encoder, *of_generator, *of_critic], FIT_LR, betas=(0.5, 0.999), foreach=True)
        for chosen in torch.randint(len(rows), (FIT_STEPS, FIT_BATCH)):
            real, wanted = rows[chosen], labels[chosen]
            reconstruction, sample, divergence = self._make(real, wanted)
            error, on_real, on_reconstruction, on_sample = (
                F.mse_loss(reconstruction, real),
                *map(critic, (real, reconstruction, sample)),
            )
            fooling = F.softplus(-on_sample).mean() + F.cross_entropy(head(self._raw(sample)), wanted)
            telling = F.softplus(-on_real).mean() + F.softplus(torch.cat([on_reconstruction, on_sample])).mean()
            optimizer.zero_grad()
            (error + divergence).backward(inputs=of_encoder, retain_graph=True)
            (fooling + RECONSTRUCTION_WEIGHT * error).backward(inputs=of_generator, retain_graph=True)
            telling.backward(inputs=of_critic)
            optimizer.step()

    def _make(self, rows: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Reconstructions, samples of the same classes, and the encoder's divergence from its prior."""
        mean, log_variance = self.encoder(rows).chunk(2, dim=1)
        log_variance = log_variance.clamp(-10, 10)
        latent = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        divergence = (mean**2 + log_variance.exp() - log_variance - 1).mean() / 2
        return self._generate(latent, labels), self._generate(torch.randn_like(mean), labels), divergence

    def _generate(self, latent: Tensor, labels: Tensor) -> Tensor:
        wanted = labels[:, None] == torch.arange(self.classes, device=labels.device)
        rows: Tensor = self.generator(torch.cat([latent, wanted.to(latent.dtype)], dim=1))
        return rows

    def _raw(self, rows: Tensor) -> Tensor:
        return self.centre + self.spread * rows
