# The paper's ablations. None has weights; docs/reference/ablations.md has the figures.
Models:
  - Name: hpm_vit-base-p16-pixel-baseline_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-pixel-baseline_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-pixel-pred_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-pixel-pred_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-ema_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-ema_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-ema-baseline_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-ema-baseline_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-ema-pred_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-ema-pred_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-dino_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-dino_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-dino-baseline_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-dino-baseline_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-dino-pred_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-dino-pred_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-clip_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-clip_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-clip-baseline_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-clip-baseline_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-clip-pred_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-clip-pred_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-absolute_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-absolute_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-hard0to100_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-hard0to100_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-hard100_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-hard100_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-easy0to50_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-easy0to50_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-hard50to0_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-hard50to0_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-mask50-pred_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-mask50-pred_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-mask50_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-mask50_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-mask50-hard100_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-mask50-hard100_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-mask90-pred_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-mask90-pred_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-mask90_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-mask90_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-base-p16-mask90-hard100_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/ablations/hpm_vit-base-p16-mask90-hard100_8xb256-amp-coslr-200e_in1k.py
