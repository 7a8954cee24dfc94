"""What the commands do, callable from Python."""

from hpm_mm.apis.comparing import compare
from hpm_mm.apis.configs import list_configs, load_config
from hpm_mm.apis.exporting import export
from hpm_mm.apis.finetuning import finetune
from hpm_mm.apis.loading import load_model
from hpm_mm.apis.neighbours import knn
from hpm_mm.apis.pretraining import pretrain
from hpm_mm.apis.publishing import publish
from hpm_mm.apis.registering import register_release
from hpm_mm.apis.training import evaluate, train
from hpm_mm.apis.visualizing import visualize

__all__ = [
    'compare',
    'evaluate',
    'export',
    'finetune',
    'knn',
    'list_configs',
    'load_config',
    'load_model',
    'pretrain',
    'publish',
    'register_release',
    'train',
    'visualize',
]
