Import:
  - configs/pretrain/metafile.yml
  - configs/pretrain/ablations/metafile.yml
  - configs/benchmarks/classification/metafile.yml
  - configs/benchmarks/detection/metafile.yml
  - configs/benchmarks/segmentation/metafile.yml
