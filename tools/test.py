#!/usr/bin/env python
"""Evaluate a checkpoint: the same as `hpm test`."""

import sys

from hpm_mm.cli import main

if __name__ == '__main__':
    sys.argv.insert(1, 'test')
    main()
