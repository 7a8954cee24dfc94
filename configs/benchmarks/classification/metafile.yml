# No entry has weights, and every figure is the paper's: none was reproduced with this code.
Models:
  - Name: vit-base-p16_hpm-200e-pre_8xb48-coslr-100e_in1k
    In Collection: HPM
    Metadata: {Epochs: 100, Batch Size: 384, Training Data: ImageNet-1k}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: {Top 1 Accuracy (paper): 82.95}
    Weights: null
    Config: configs/benchmarks/classification/vit-base-p16_8xb48-coslr-100e_in1k.py
  - Name: vit-base-p16_hpm-800e-pre_8xb48-coslr-100e_in1k
    In Collection: HPM
    Metadata: {Epochs: 100, Batch Size: 384, Training Data: ImageNet-1k}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: {Top 1 Accuracy (paper): 84.2}
    Weights: null
    Config: configs/benchmarks/classification/vit-base-p16_8xb48-coslr-100e_in1k.py
  - Name: vit-large-p16_hpm-200e-pre_8xb64-coslr-50e_in1k
    In Collection: HPM
    Metadata: {Epochs: 50, Batch Size: 512, Training Data: ImageNet-1k}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: {Top 1 Accuracy (paper): 84.5}
    Weights: null
    Config: configs/benchmarks/classification/vit-large-p16_8xb64-coslr-50e_in1k.py
  - Name: vit-large-p16_hpm-800e-pre_8xb64-coslr-50e_in1k
    In Collection: HPM
    Metadata: {Epochs: 50, Batch Size: 512, Training Data: ImageNet-1k}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: {Top 1 Accuracy (paper): 85.8}
    Weights: null
    Config: configs/benchmarks/classification/vit-large-p16_8xb64-coslr-50e_in1k.py
  - Name: vit-base-p16_hpm-200e-pre_8xb256-linear-coslr-100e_in1k
    In Collection: HPM
    Metadata: {Epochs: 100, Batch Size: 2048, Training Data: ImageNet-1k}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: {Top 1 Accuracy (paper): 54.92}
    Weights: null
    Config: configs/benchmarks/classification/vit-base-p16_8xb256-linear-coslr-100e_in1k.py
  - Name: vit-large-p16_hpm-200e-pre_8xb256-linear-coslr-100e_in1k
    In Collection: HPM
    Metadata: {Epochs: 100, Batch Size: 2048, Training Data: ImageNet-1k}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: null
    Weights: null
    Config: configs/benchmarks/classification/vit-large-p16_8xb256-linear-coslr-100e_in1k.py
