"""Structured events. They go to the standard logger "hil", one JSON object each."""

import logging

import structlog

LOGGER = logging.getLogger("hil")
LOGGER.setLevel(logging.INFO)
LOGGER.addHandler(logging.NullHandler())

log = structlog.wrap_logger(
    LOGGER,
    wrapper_class=structlog.stdlib.BoundLogger,
    processors=[
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.JSONRenderer(),
    ],
)
