"""`hpm pretrain --init`: the model that a checkpoint gives, and a recipe that does not harm it."""

import copy
from typing import Any

from mmengine.config import Config

from hpm_mm.apis import fitting, front_door
from hpm_mm.apis.request import CONFIG_KEYS, Request, total_batch
from hpm_mm.apis.target_names import config_for_target, name_of_target
from hpm_mm.apis.trial import Trial
from hpm_mm.checkpoints import native
from hpm_mm.errors import UsageError
from hpm_mm.models.backbone import require_same_vit
from hpm_mm.models.targets import target_config

NEW_PREDICTOR_STEPS, NEW_NECK_STEPS = 50, 300
MAX_WARMUP_STEPS = 30


def start_from_checkpoint(cfg: Config, request: Request) -> dict[str, Any]:
    """Give `cfg` the checkpoint's model, and return the rest of the request as options."""
    source, header = front_door.read_start(request.init or '', request)
    settings = header['model']
    backbone, model = settings['backbone'], cfg.model
    asked = dict(
        arch=request.model or backbone['arch'],
        patch_size=request.patch_size or backbone['patch_size'],
    )
    try:
        require_same_vit(backbone, asked)
    except UsageError as error:
        raise UsageError(
            f'{source} is a ViT of width {backbone["arch"]["embed_dims"]} with patches of '
            f'{backbone["patch_size"]}, and --init keeps that. Leave out --model and --patch-size.'
        ) from error

    model.backbone.update(backbone)
    model.data_preprocessor.update({k: settings['data_preprocessor'][k] for k in ('mean', 'std')})
    model.init_cfg = dict(type='Pretrained', checkpoint=source)
    keeps_target = _choose_target(cfg, request, settings.get('target_generator'))
    if 'neck' in settings:
        model.neck.update(settings['neck'])
        model.head.norm_pix = keeps_target and settings['head']['norm_pix']
        model.head.pred_loss = settings['head']['pred_loss'] or model.head.pred_loss
    else:
        model.neck.update(fitting.choose_decoders(backbone['arch']['embed_dims']))
    is_plain_mae = request.cfg_options.get('model.head.pred_loss', True) is None
    keeps_depth = 'neck' in settings and _keeps_depth(settings, request)
    model.warm_start = _warm_start(header, is_plain_mae, keeps_target, keeps_depth)
    taken = [CONFIG_KEYS[name] for name in ('init', 'model', 'target')]
    return {key: value for key, value in request.as_options().items() if key not in taken}


def _choose_target(cfg: Config, request: Request, saved: dict[str, Any] | None) -> bool:
    """The checkpoint's, unless the request has another. Returns whether it is the checkpoint's."""
    saved = target = saved and target_config(saved)
    if request.target is not None:
        asked = config_for_target(request.target)
        target = saved if name_of_target(asked) == name_of_target(saved) else asked
    if target and 'model.target_generator.type' not in request.cfg_options:
        # With no fingerprint to meet, other weights can be named. `load_start` compares them.
        cfg.model.target_generator = {k: v for k, v in target.items() if k != 'fingerprint'}
    with_options = copy.deepcopy(cfg)
    request.choose(with_options, {})
    return name_of_target(with_options.model.get('target_generator')) == name_of_target(saved)


def _keeps_depth(settings: dict[str, Any], request: Request) -> bool:
    """Whether the checkpoint's loss predictor is as deep as is asked for."""
    saved = native.predictor_depth(settings)
    asked = request.cfg_options.get(CONFIG_KEYS['fast'], request.fast or saved)
    return saved == (asked or settings['neck']['num_layers'])


def _warm_start(
    header: dict[str, Any], is_plain_mae: bool, keeps_target: bool, keeps_depth: bool
) -> dict[str, Any]:
    """For the part that the checkpoint lacks, or has not finished learning."""
    new: str | None
    unfinished = header.get('warm_start')
    if 'neck' not in header['model'] or not keeps_target:
        new, steps = 'neck', NEW_NECK_STEPS
    elif unfinished and keeps_depth:
        new, steps = unfinished['new'], unfinished['steps']
    elif unfinished and unfinished['new'] == 'neck' and unfinished['steps']:
        new, steps = 'neck', NEW_NECK_STEPS  # its reconstructor has hardly begun
    elif not (header['model']['head']['pred_loss'] and keeps_depth):
        new, steps = 'neck.predictor', NEW_PREDICTOR_STEPS
    else:
        new, steps = None, 0
    if is_plain_mae and new != 'neck':
        new, steps = None, 0
    return dict(new=new, steps=steps)


def fit_recipe(cfg: Config, request: Request, trial: Trial) -> None:
    """The loaded weights learn at the paper's rate, and the new part as in a run from scratch."""
    batch, new = total_batch(cfg), cfg.model.warm_start.new
    rate = float(f'{fitting.PAPER_RATE_PER_IMAGE * batch:.2g}')
    request.choose(cfg, {'optim_wrapper.optimizer.lr': rate})
    if new and cfg.optim_wrapper.optimizer.lr > 0:  # the new part's rate is a multiple of it
        new_rate = fitting.choose_rate(batch, cfg.model.neck.embed_dims)
        warmup = min(
            cfg.param_scheduler.warmup_epochs, MAX_WARMUP_STEPS / trial.steps_per_epoch(batch)
        )
        choices = {
            'optim_wrapper.new_lr_mult': float(f'{new_rate / cfg.optim_wrapper.optimizer.lr:.2g}'),
            'param_scheduler.warmup_epochs': float(f'{warmup:.2g}'),
        }
        request.choose(cfg, choices)
