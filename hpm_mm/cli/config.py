"""List the shipped configs, or print one resolved, ready to edit."""

from argparse import ArgumentParser

from hpm_mm import apis
from hpm_mm.compat.config_text import config_text


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('name', nargs='?', metavar='NAME', help='a listed name, or a config file')


def run(name: str | None) -> None:
    if name is None:
        print('\n'.join(apis.list_configs()))
    else:
        print(config_text(apis.load_config(name, with_imports=False)), end='')
