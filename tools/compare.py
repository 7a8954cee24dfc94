#!/usr/bin/env python
"""Compare HPM with MAE and with controls: the same as `hpm compare`."""

import sys

from hpm_mm.cli import main

if __name__ == '__main__':
    sys.argv.insert(1, 'compare')
    main()
