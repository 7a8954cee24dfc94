"""mmengine 0.10 warns users that its own checkpoint code calls its own deprecated `FileClient`.

Nothing in a config avoids that. This can go when mmengine stops calling it.
"""

import logging

WARNINGS = ('"FileClient" will be deprecated', '"HardDiskBackend" is the alias')


def silence_file_client_warning(logger: logging.Logger) -> None:
    logger.addFilter(lambda record: not str(record.msg).startswith(WARNINGS))
