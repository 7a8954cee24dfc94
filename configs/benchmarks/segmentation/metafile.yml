# No entry has weights, and every figure is the paper's: none was reproduced with this code.
Models:
  - Name: upernet_vit-base-p16_hpm-200e-pre_8xb2-80k_ade20k-512x512
    In Collection: HPM
    Metadata: {Iterations: 80000, Batch Size: 16, Training Data: ADE20K}
    Results:
      - Task: Semantic Segmentation
        Dataset: ADE20K
        Metrics: {mIoU (paper): 42.09}
    Weights: null
    Config: configs/benchmarks/segmentation/upernet_vit-base-p16_8xb2-80k_ade20k-512x512.py
  - Name: upernet_vit-large-p16_hpm-200e-pre_8xb2-80k_ade20k-512x512
    In Collection: HPM
    Metadata: {Iterations: 80000, Batch Size: 16, Training Data: ADE20K}
    Results:
      - Task: Semantic Segmentation
        Dataset: ADE20K
        Metrics: null
    Weights: null
    Config: configs/benchmarks/segmentation/upernet_vit-large-p16_8xb2-80k_ade20k-512x512.py
  - Name: upernet_vit-base-p16_hpm-800e-pre_8xb2-160k_ade20k-512x512
    In Collection: HPM
    Metadata: {Iterations: 160000, Batch Size: 16, Training Data: ADE20K}
    Results:
      - Task: Semantic Segmentation
        Dataset: ADE20K
        Metrics: {mIoU (paper): 48.5}
    Weights: null
    Config: configs/benchmarks/segmentation/upernet_vit-base-p16_8xb2-160k_ade20k-512x512.py
  - Name: upernet_vit-large-p16_hpm-800e-pre_8xb2-160k_ade20k-512x512
    In Collection: HPM
    Metadata: {Iterations: 160000, Batch Size: 16, Training Data: ADE20K}
    Results:
      - Task: Semantic Segmentation
        Dataset: ADE20K
        Metrics: {mIoU (paper): 54.6}
    Weights: null
    Config: configs/benchmarks/segmentation/upernet_vit-large-p16_8xb2-160k_ade20k-512x512.py
