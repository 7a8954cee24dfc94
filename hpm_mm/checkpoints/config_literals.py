"""The config that mmengine saves as text in a checkpoint, read without running it."""

import ast
from contextlib import suppress
from typing import Any

from hpm_mm.checkpoints.native import Checkpoint

_NAMED_NUMBERS = ('inf', 'nan')
_NOT_PLAIN = (AttributeError, KeyError, RecursionError, SyntaxError, TypeError, ValueError)


def saved_config(checkpoint: Checkpoint) -> dict[str, Any]:
    """The top-level entries that are plain values throughout."""
    config = {}
    for name, node in _assignments(checkpoint).items():
        with suppress(*_NOT_PLAIN):
            config[name] = _value(node)
    return config


def unreadable_entries(checkpoint: Checkpoint) -> list[str]:
    return sorted(_assignments(checkpoint).keys() - saved_config(checkpoint).keys())


def _assignments(checkpoint: Checkpoint) -> dict[str, ast.expr]:
    try:
        statements: Any = ast.parse(checkpoint['meta']['cfg']).body
        return {line.targets[0].id: line.value for line in statements}
    except _NOT_PLAIN:
        return {}


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Call(func=ast.Name(id='dict'), args=parts, keywords=keywords):
            entries = {keyword.arg: _value(keyword.value) for keyword in keywords}
            return dict(*map(_value, parts)) | entries
        case ast.Dict(keys=keys, values=values):
            return dict(zip(map(_value, keys), map(_value, values), strict=True))
        case ast.List(elts=items):
            return list(map(_value, items))
        case ast.Tuple(elts=items):
            return tuple(map(_value, items))
        case ast.Name(id=name) if name in _NAMED_NUMBERS:
            return float(name)
    return ast.literal_eval(node or '')
