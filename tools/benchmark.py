#!/usr/bin/env python
"""Measure speed and memory beside the peers: the same as `hpm benchmark`."""

import sys

from hpm_mm.cli import main

if __name__ == '__main__':
    sys.argv.insert(1, 'benchmark')
    main()
