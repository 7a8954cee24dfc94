"""Without a `tracking_uri`, mmengine 0.10 points MLflow at a folder, which MLflow 3.19 refuses.

This can go when mmengine's default is a database.
"""

import os
from typing import Any


def allow_default_mlflow_store(visualizer: Any) -> None:
    """`visualizer` is a runner's config for one."""
    backends = visualizer.get('vis_backends') if isinstance(visualizer, dict) else None
    for backend in backends if isinstance(backends, list | tuple) else [backends]:
        settings = backend if isinstance(backend, dict) else {}
        if settings.get('type') == 'MLflowVisBackend' and not settings.get('tracking_uri'):
            os.environ.setdefault('MLFLOW_ALLOW_FILE_STORE', 'true')
