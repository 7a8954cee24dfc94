# No entry has weights, and every figure is the paper's: none was reproduced with this code.
Collections:
  - Name: HPM
    Metadata:
      Training Data: ImageNet-1k
      Training Techniques: [AdamW]
      Architecture: [ViT]
    Paper:
      Title: Hard Patches Mining for Masked Image Modeling
      URL: https://arxiv.org/abs/2304.05919

Models:
  - Name: hpm_vit-base-p16_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/hpm_vit-base-p16_8xb256-amp-coslr-200e_in1k.py
    Downstream:
      - vit-base-p16_hpm-200e-pre_8xb48-coslr-100e_in1k
      - vit-base-p16_hpm-200e-pre_8xb256-linear-coslr-100e_in1k
      - mask-rcnn_vit-base-p16_hpm-200e-pre_8xb2-lsj-1x_coco
      - upernet_vit-base-p16_hpm-200e-pre_8xb2-80k_ade20k-512x512
  - Name: hpm_vit-base-p16_8xb32-amp-coslr-800e_in1k
    In Collection: HPM
    Metadata: {Epochs: 800, Batch Size: 256, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/hpm_vit-base-p16_8xb32-amp-coslr-800e_in1k.py
    Downstream:
      - vit-base-p16_hpm-800e-pre_8xb48-coslr-100e_in1k
      - upernet_vit-base-p16_hpm-800e-pre_8xb2-160k_ade20k-512x512
  - Name: hpm_vit-large-p16_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/hpm_vit-large-p16_8xb256-amp-coslr-200e_in1k.py
    Downstream:
      - vit-large-p16_hpm-200e-pre_8xb64-coslr-50e_in1k
      - vit-large-p16_hpm-200e-pre_8xb256-linear-coslr-100e_in1k
      - mask-rcnn_vit-large-p16_hpm-200e-pre_8xb2-lsj-1x_coco
      - upernet_vit-large-p16_hpm-200e-pre_8xb2-80k_ade20k-512x512
  - Name: hpm_vit-large-p16_8xb32-amp-coslr-800e_in1k
    In Collection: HPM
    Metadata: {Epochs: 800, Batch Size: 256, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/hpm_vit-large-p16_8xb32-amp-coslr-800e_in1k.py
    Downstream:
      - vit-large-p16_hpm-800e-pre_8xb64-coslr-50e_in1k
      - upernet_vit-large-p16_hpm-800e-pre_8xb2-160k_ade20k-512x512
  - Name: hpm_vit-base-p16-fast_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/hpm_vit-base-p16-fast_8xb256-amp-coslr-200e_in1k.py
  - Name: hpm_vit-large-p16-fast_8xb256-amp-coslr-200e_in1k
    In Collection: HPM
    Metadata: {Epochs: 200, Batch Size: 2048, Training Data: ImageNet-1k}
    Results: null
    Weights: null
    Config: configs/pretrain/hpm_vit-large-p16-fast_8xb256-amp-coslr-200e_in1k.py
