"""mmengine 0.10 saves pictures with `cv2.imwrite`, which crashes on a path that is not UTF-8.

OpenCV 5.1 ends the whole process there. This can go when it takes any path that Python does.
"""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from unittest import mock

import cv2
import numpy as np


def writing_pictures_into(folder: str) -> AbstractContextManager[object]:
    return nullcontext() if folder.isprintable() else mock.patch('cv2.imwrite', _write)


def _write(path: str, pixels: np.ndarray) -> None:
    Path(path).write_bytes(cv2.imencode('.png', pixels)[1].tobytes())
