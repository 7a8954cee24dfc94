# No entry has weights, and every figure is the paper's: none was reproduced with this code.
Models:
  - Name: mask-rcnn_vit-base-p16_hpm-200e-pre_8xb2-lsj-1x_coco
    In Collection: HPM
    Metadata: {Iterations: 88750, Batch Size: 16, Training Data: COCO}
    Results:
      - Task: Object Detection
        Dataset: COCO
        Metrics: {box AP (paper): 42.03}
      - Task: Instance Segmentation
        Dataset: COCO
        Metrics: {mask AP (paper): 38.15}
    Weights: null
    Config: configs/benchmarks/detection/mask-rcnn_vit-base-p16_8xb2-lsj-1x_coco.py
  - Name: mask-rcnn_vit-large-p16_hpm-200e-pre_8xb2-lsj-1x_coco
    In Collection: HPM
    Metadata: {Iterations: 88750, Batch Size: 16, Training Data: COCO}
    Results:
      - Task: Object Detection
        Dataset: COCO
        Metrics: null
      - Task: Instance Segmentation
        Dataset: COCO
        Metrics: null
    Weights: null
    Config: configs/benchmarks/detection/mask-rcnn_vit-large-p16_8xb2-lsj-1x_coco.py
