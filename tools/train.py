#!/usr/bin/env python
"""Train a config: the same as `hpm train`."""

import sys

from hpm_mm.cli import main

if __name__ == '__main__':
    sys.argv.insert(1, 'train')
    main()
