"""The training loop of all ten networks."""

import copy
import hashlib
from typing import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

import checkpoint
import networks
import objectives
from job import Job, Rows, log_message, report_progress
from precision import Precision
from recipes import Recipe

CHECKPOINT_NAME = "checkpoint.npz"


class Training:
    """The training of one network: pre-training if it has any, then epochs, of which the best is kept."""

    def __init__(self, job: Job, recipe: Recipe, device: torch.device) -> None:
        self.job = job
        self.recipe = recipe
        self.device = device
        self.reseed("weights")
        self.model = networks.NETWORKS[job.network](recipe.length, job.classes)
        self.modules = nn.ModuleDict({"model": self.model})
        if recipe.pretraining:
            features = self.model.get_submodule("head.0").get_parameter("weight").shape[1]
            self.modules["projection"] = networks.projection(features, recipe.projection or features)
        self.modules.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.precision = Precision(device)
        self.optimizer = recipe.optimizer(self.modules.parameters(), recipe.rate)

        self.done = 0  # epochs, those of pre-training included
        self.best_epoch = 0
        self.best_f1 = -1.0
        self.best_weights = self.model.state_dict()

    def reseed(self, stage: str) -> None:
        """Each epoch has a seed of its own, so a resumed training draws what an unbroken one would."""
        digest = hashlib.sha256(f"{self.job.seed} {stage}".encode()).digest()
        torch.manual_seed(int.from_bytes(digest[:4], "little"))

    def run(self) -> None:
        recipe = self.recipe
        weights = sum(p.numel() for p in self.model.parameters())
        device = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else self.device.type
        log_message(f"{weights:,} weights on {device}, input {self.job.train.channels} x {recipe.length}, "
                    f"{self.job.train.count} to train on in batches of {self.get_batch_size()}, {self.job.valid.count} to validate on")
        self.load_checkpoint()

        while self.done < recipe.pretraining + recipe.epochs:
            self.reseed(f"epoch {self.done}")
            if self.done < recipe.pretraining:
                outcome = self.run_pretraining_epoch()
            else:
                outcome = self.run_supervised_epoch()
            self.done += 1
            self.save_checkpoint()
            log_message(outcome)

        self.model.load_state_dict(self.best_weights)
        log_message(f"testing epoch {self.best_epoch}")

    def run_pretraining_epoch(self) -> str:
        loss = self.run_epoch(self.contrast, self.done, self.recipe.pretraining)
        return f"pre-training epoch {self.done + 1}/{self.recipe.pretraining}: loss {loss:.3f}"

    def run_supervised_epoch(self) -> str:
        before = self.done - self.recipe.pretraining
        if before == 0:
            self.optimizer.state.clear()  # the moments of pre-training belong to another loss
        loss = self.run_epoch(self.supervise, before, self.recipe.epochs)
        outcome = f"epoch {before + 1}/{self.recipe.epochs}: loss {loss:.3f}"

        # With nothing to validate on, the last epoch is the best.
        f1 = 0.0
        if self.job.valid.count > 0:
            f1 = self.validate()
            outcome += f", validation {'soft ' if self.recipe.soft_f1 else ''}F1 {f1:.3f}"
        if f1 >= self.best_f1:
            self.best_epoch = before + 1
            self.best_f1 = f1
            self.best_weights = copy.deepcopy(self.model.state_dict())
        return outcome

    def run_epoch(self, loss_of: Callable[[Tensor], Tensor], before: int, epochs: int) -> float:
        """Takes a step on each whole batch, and returns the mean loss."""
        order = self.sample_order()
        size = self.get_batch_size()
        steps = len(order) // size
        total = torch.zeros((), device=self.device)
        self.modules.train()
        for step in range(steps):
            self.set_rate(self.recipe.rate * self.recipe.schedule(before + step / steps, epochs))
            if self.recipe.fresh_norms:
                self.set_norm_momentum(max(0.1, 1 / (step + 1)))
            loss = loss_of(order[step * size:(step + 1) * size])
            self.precision.step(loss, self.optimizer)
            total += loss.detach()
            report_progress((self.done + (step + 1) / steps) / (self.recipe.pretraining + self.recipe.epochs))
        return float(total) / steps

    def set_rate(self, rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = rate

    def set_norm_momentum(self, momentum: float) -> None:
        for module in self.modules.modules():
            if isinstance(module, (nn.BatchNorm1d, nn.BatchNorm2d)):
                module.momentum = momentum

    def get_batch_size(self) -> int:
        return min(self.recipe.batch, self.job.train.count)

    def sample_order(self) -> Tensor:
        """The rows of one epoch. To balance the classes, it draws as many rows as there are, each class equally often."""
        classes = self.job.train_classes
        rows = torch.randperm(len(classes))
        if self.job.balance:
            rows = torch.multinomial(1 / classes.bincount()[classes].double(), len(classes), replacement=True)
        if self.recipe.together == 1:
            return rows
        runs = rows[torch.sort(classes[rows], stable=True).indices].split(self.recipe.together)
        return torch.cat([runs[i] for i in torch.randperm(len(runs)).tolist()])

    def forward(self, module: nn.Module, traces: Tensor) -> Tensor:
        x = traces[:, :, :self.recipe.length].to(self.device)
        if self.recipe.compression:
            x = x.sign() * (self.recipe.compression * x.abs()).log1p()
        x = functional.pad(x, [0, self.recipe.length - x.shape[2]])
        return self.precision.forward(module, x.unsqueeze(2).contiguous(memory_format=torch.channels_last))

    def contrast(self, rows: Tensor) -> Tensor:
        views = self.job.request_views(rows.repeat(2), int(torch.randint(1 << 62, ())))
        projected = nn.Sequential(self.model.get_submodule("body"), self.modules["projection"])
        return objectives.contrastive_loss(self.forward(projected, views))

    def supervise(self, rows: Tensor) -> Tensor:
        out = self.forward(self.model, self.job.train.read_rows(rows, self.recipe.length))
        classes = self.job.train_classes[rows].to(self.device)
        if self.job.network == "tf":
            return objectives.triplet_loss(out, classes)
        return functional.cross_entropy(out, classes, label_smoothing=self.recipe.smoothing)

    def compute_outputs(self, rows: Rows) -> Iterator[Tensor]:
        self.modules.eval()
        for batch in rows.iterate_batches(self.recipe.batch, self.recipe.length):
            with torch.no_grad():
                out = self.forward(self.model, batch).cpu()
            yield out

    def predict_probabilities(self, rows: Rows) -> Iterator[Tensor]:
        if self.job.network != "tf":
            return (out.double().softmax(1) for out in self.compute_outputs(rows))
        known = functional.normalize(torch.cat(list(self.compute_outputs(self.job.train))))
        embeddings = (functional.normalize(out) for out in self.compute_outputs(rows))
        return (objectives.vote(batch, known, self.job.train_classes, self.job.classes) for batch in embeddings)

    def validate(self) -> float:
        f1 = objectives.MacroF1(self.job.classes, self.recipe.soft_f1)
        for probabilities, classes in zip(self.predict_probabilities(self.job.valid), self.job.valid_classes.split(self.recipe.batch)):
            f1.add(probabilities, classes)
        return f1.value()

    def save_checkpoint(self) -> None:
        if self.job.state_directory is None:
            return
        checkpoint.save_state(self.job.state_directory / CHECKPOINT_NAME, {
            "modules": self.modules.state_dict(), "optimizer": self.optimizer.state_dict(), "precision": self.precision.state_dict(),
            "done": self.done, "best_epoch": self.best_epoch, "best_f1": self.best_f1, "best_weights": self.best_weights,
        })

    def load_checkpoint(self) -> None:
        if self.job.state_directory is None or not (self.job.state_directory / CHECKPOINT_NAME).exists():
            return
        state = checkpoint.load_state(self.job.state_directory / CHECKPOINT_NAME)
        self.modules.load_state_dict(state["modules"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.precision.load_state_dict(state["precision"])
        self.done = state["done"]
        self.best_epoch = state["best_epoch"]
        self.best_f1 = state["best_f1"]
        self.best_weights = state["best_weights"]
        log_message(f"resuming with {self.done} of {self.recipe.pretraining + self.recipe.epochs} epochs done")
