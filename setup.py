import runpy
import shutil
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent


class BuildWithConfigs(build_py):
    """Ships the configs, their index and the tools in `hpm_mm/.mim`, as OpenMMLab does."""

    def run(self) -> None:
        super().run()
        for name in ('configs', 'tools'):
            target = Path(self.build_lib, 'hpm_mm', '.mim', name)
            shutil.rmtree(target, ignore_errors=True)
            shutil.copytree(ROOT / name, target, ignore=shutil.ignore_patterns('__pycache__'))
        shutil.copy(ROOT / 'model-index.yml', target.parent)


setup(
    name='hpm_mm',
    version=runpy.run_path(str(ROOT / 'hpm_mm' / 'version.py'))['__version__'],
    description='Hard Patches Mining: masked image pre-training as an OpenMMLab plugin',
    long_description=(ROOT / 'README.md').read_text(encoding='utf-8'),
    long_description_content_type='text/markdown',
    license='Apache-2.0',
    python_requires='>=3.10',
    packages=find_packages(include=['hpm_mm', 'hpm_mm.*']),
    package_data={'hpm_mm': ['py.typed', 'demo_photos/*']},
    include_package_data=False,
    cmdclass={'build_py': BuildWithConfigs},
    entry_points={'console_scripts': ['hpm = hpm_mm.cli:main']},
    install_requires=[
        'torch>=2.1',
        'torchvision>=0.16',
        'mmengine>=0.10.7,<1',
        'mmcv-lite>=2.1,<2.2',  # mmdet and mmseg refuse 2.2
        'mmpretrain>=1.2,<2',
        'filelock',
        'huggingface_hub>=0.23',
        'matplotlib>=3.5',
        'numpy',
        'pillow>=10.1',
        'pyyaml',
        'rich',
        'safetensors',
        'setuptools',  # mmengine imports distutils, which Python 3.12 dropped
        'timm>=1.0.19',
    ],
    extras_require={
        'det': ['mmdet>=3.3,<4'],
        'seg': ['mmsegmentation>=1.2.2,<2', 'ftfy', 'regex'],  # it imports these undeclared
        'dev': [
            'hypothesis',
            'import-linter',
            'mypy',
            'psutil',
            'pytest',
            'pytest-xdist',
            'ruff',
            'scipy',
            'tensorboard',
            'types-PyYAML',
            # Together these two break mmpretrain, and the tests check the repair.
            'pycocotools',
            'transformers',
        ],
    },
)
