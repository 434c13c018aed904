"""One optimization step, and the state that it changes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, distributed, nn

from edgeheads.model.manifest import Manifest
from edgeheads.model.network import Network
from edgeheads.training.augmentation import mosaic
from edgeheads.training.augmentation.photometric import apply_photometric_augmentation
from edgeheads.training.config import TrainingConfig
from edgeheads.training.device import CudaGraphRunner, move_network, select_compute_dtype
from edgeheads.training.distillation import Teacher
from edgeheads.training.ema import ModelEMA
from edgeheads.training.hard_negative_mining import HardNegativeMiner
from edgeheads.training.loss import DetectionLoss
from edgeheads.training.lr_scheduler import compute_learning_rate
from edgeheads.training.muon import Muon
from edgeheads.training.prior_grid import PriorGrid
from edgeheads.training.quantization_noise import register_quantization_noise
from edgeheads.training.sampler import ImageSampler
from edgeheads.training.targets import LossWeights


class Trainer:
    """Trains `network` in place, on mosaics of the images of `sampler`. On one GPU, a step is one CUDA graph.

    Attributes:
        ema: The moving average of the weights, which is the result of training.
        mean_loss: The moving average of the loss, as a scalar on the training device.

    Raises:
        InputError: The teacher cannot be loaded, or does not match the network's priors.
    """

    def __init__(self, network: Network, manifest: Manifest, sampler: ImageSampler, config: TrainingConfig) -> None:
        self._device = device = sampler.cache.device
        self._sampler, self._config = sampler, config
        self._dtype = select_compute_dtype(device)
        self._learning_rate, self._ema_weight, self.mean_loss = (torch.zeros((), device=device) for _ in range(3))
        self._network = move_network(network, device).train()
        self.ema = ModelEMA(network)  # before the noise hooks, which the copy must not have
        if config.activation_noise:
            register_quantization_noise(network, config.activation_noise)
        if config.freeze_batch_norm:
            for module in network.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()
        self._muon, self._adam = self._create_optimizers()

        self._grid = PriorGrid(manifest, config.crop, device)
        self._miner = (
            HardNegativeMiner(sampler, config.empty_weight, config.hard_negatives) if config.empty_weight else None
        )
        is_distributed = distributed.is_initialized()
        self._graph_runner = CudaGraphRunner(device) if device.type == "cuda" and not is_distributed else None

        # Dynamic compilation would pass the config's floats as host tensors, which a CUDA graph cannot capture.
        optimize: Callable = partial(torch.compile, dynamic=False) if config.compile else lambda function: function
        self._render_mosaics = optimize(mosaic.render_mosaics)
        self._augment_images = optimize(apply_photometric_augmentation)
        self._forward = optimize(nn.parallel.DistributedDataParallel(network) if is_distributed else network)
        self._decode_output = optimize(self._grid.decode_output)
        self._compute_loss = optimize(DetectionLoss(self._grid, config.loss, config.assigner).compute_loss)
        self._predict_teacher = (
            optimize(Teacher(config.teacher, self._grid, self._dtype).predict_batch) if config.teacher else None
        )

    def get_state(self) -> dict[str, Tensor]:
        """Return every tensor that a resumed run needs, by checkpoint key. Copying into them restores the run."""
        groups = {
            "network": self._network.state_dict(),
            "average": self.ema.network.state_dict(),
            "log": {"loss": self.mean_loss},
            "muon": {str(index): buffer for index, buffer in enumerate(self._muon.momentum_buffers)},
        }
        for index, parameter in enumerate(self._adam.param_groups[0]["params"]):
            groups[f"adam.{index}"] = self._adam.state[parameter]
        return {f"{prefix}.{name}": tensor for prefix, tensors in groups.items() for name, tensor in tensors.items()}

    def run_step(self, step_count: int, progress: float) -> None:
        """Run one step, after `step_count` earlier steps that spent the fraction `progress` of the budget."""
        self._learning_rate.fill_(compute_learning_rate(self._config, progress))
        self._ema_weight.fill_(1 / (1 + step_count / self._config.optimizer.ema_window_divisor))
        if self._graph_runner:
            self._graph_runner.run_step(self._train_on_batch)
        else:
            self._train_on_batch()

    def _create_optimizers(self) -> tuple[Muon, torch.optim.Adam]:
        """Give Adam the output convolutions and all vectors, and Muon the rest. Their order is in checkpoint keys."""
        config, parameters = self._config.optimizer, list(self._network.parameters())
        convolutions = [module for module in self._network.modules() if isinstance(module, nn.Conv2d)]
        hidden_weights = {convolution.weight for convolution in convolutions if convolution.bias is None}
        muon_parameters: list[Tensor] = [parameter for parameter in parameters if parameter in hidden_weights]
        adam_parameters = [parameter for parameter in parameters if parameter not in hidden_weights]
        muon = Muon(muon_parameters, self._learning_rate, self._dtype, config.momentum, config.weight_decay)
        adam = torch.optim.Adam(
            adam_parameters, self._learning_rate, config.adam_betas, fused=True, capturable=self._device.type == "cuda"
        )
        for parameter in adam_parameters:  # Adam creates its state lazily, but a checkpoint is copied into it
            moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
            adam.state[parameter] = {"step": torch.zeros((), device=self._device), **moments}
        return muon, adam

    def _train_on_batch(self) -> None:
        """Sample a batch and update all state. This is the function that `CudaGraphRunner` captures."""
        config, cache = self._config, self._sampler.cache
        with torch.no_grad():
            layout = mosaic.sample_layout(self._sampler, config.batch, config.crop, config.mosaic)
            affine_maps, levels = mosaic.select_pyramid_levels(cache, layout, config.mosaic)
            images = self._render_mosaics(cache.pixels, layout.windows, affine_maps, levels, config.crop)
            images = self._augment_images(images, config.photometric)
            tile_map = mosaic.compute_tile_map(layout, config.crop)
            targets = mosaic.build_targets(cache, layout, tile_map, config.mosaic)
            prior_tiles = self._grid.gather_at_priors(tile_map)
            weights = self._gather_loss_weights(layout, prior_tiles)
            teacher_predictions = self._predict_teacher(images) if self._predict_teacher else None

        self._network.zero_grad()
        with torch.autocast(self._device.type, torch.bfloat16, self._dtype == torch.bfloat16, cache_enabled=False):
            raw = self._forward(images)
        predictions = self._decode_output(raw.float())
        if self._miner:
            self._miner.update_hard_negatives(layout, prior_tiles, predictions)
        loss = self._compute_loss(predictions, targets, weights, teacher_predictions)
        loss.backward()

        nn.utils.clip_grad_norm_(self._network.parameters(), config.optimizer.max_gradient_norm, foreach=True)
        self._muon.step()
        self._adam.step()
        self.ema.update_average(self._ema_weight)
        self.mean_loss.lerp_(loss.detach(), self._ema_weight)

    def _gather_loss_weights(self, layout: mosaic.MosaicLayout, prior_tiles: Tensor) -> LossWeights:
        """Give each prior the weights of the image that is visible at its position."""

        def gather_weights(image_weights: Tensor) -> Tensor:
            return image_weights[layout.image_indices].gather(1, prior_tiles)

        cache = self._sampler.cache
        return LossWeights(
            label=gather_weights(cache.label_weights),
            negative=gather_weights(self._miner.negative_weights) if self._miner else 1.0,
            teacher=gather_weights(cache.teacher_weights) if self._predict_teacher else 1.0,
        )
